package admission

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// A load that is not keeping its apiserver busy is parked: it gives up its
// seat, but stays open and counted, so that nobody can pile such loads up. At its
// bound a workload's next loads wait; at a level's bound one load is cut off.
const (
	parkedPerWorkload = 4
	parkedPerLevel    = 32
	// slowClientAfter is how long a client may keep a load waiting, in all, once
	// it is the slower side.
	slowClientAfter = 250 * time.Millisecond
	// parkedBytesPerSecond stops a parked client from sprinting beside the loads
	// that have seats.
	parkedBytesPerSecond = 16 << 20
	// A calm upstream that has not begun to answer after stuckAfter is waiting
	// for something, perhaps for a webhook whose own load needs the seat.
	stuckAfter = time.Second
)

// parking has each level's parked loads, oldest first.
type parking struct {
	mu     sync.Mutex
	levels [exchange.Levels][]*seatedLoad
}

func (p *parking) holds(claim fairqueue.Claim) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.levels[claim.Level], func(s *seatedLoad) bool { return s.own.Workload == claim.Workload })
}

// A seatedLoad's methods may be called from timers, and more than once.
type seatedLoad struct {
	parking *parking
	pool    *pool.Pool
	own     fairqueue.Claim
	leave   func()
	cutOff  func()
	// rest releases its seat, which may have to idle first. It is nil if it need not.
	rest func(*fairqueue.Seat)

	// Written under the parking's mutex.
	seat             *fairqueue.Seat
	parked, released atomic.Bool
}

func (s *seatedLoad) release() {
	s.parking.mu.Lock()
	defer s.parking.mu.Unlock()
	s.releaseLocked()
}

func (s *seatedLoad) releaseLocked() {
	if s.released.Swap(true) {
		return
	}
	s.leave()
	if s.rest != nil && !s.parked.Load() {
		s.rest(s.seat)
	} else {
		s.seat.Release()
	}
	if s.parked.Load() {
		lot := &s.parking.levels[s.own.Level]
		*lot = slices.DeleteFunc(*lot, func(other *seatedLoad) bool { return other == s })
	}
}

func (s *seatedLoad) park() {
	s.parking.mu.Lock()
	defer s.parking.mu.Unlock()
	if s.released.Load() || s.parked.Swap(true) {
		return
	}
	// The seat may be a whole fleet's, so the count moves to the load's own workload.
	counted, _ := s.pool.Force(s.own)
	counted.Park()
	s.leave()
	s.seat.Release()
	s.seat = counted

	lot := &s.parking.levels[s.own.Level]
	*lot = append(*lot, s)
	if len(*lot) > parkedPerLevel {
		victim := oldestOfTheMost(*lot)
		victim.cutOff()
		victim.releaseLocked()
	}
}

// oldestOfTheMost picks from the workload with the most loads parked.
func oldestOfTheMost(lot []*seatedLoad) *seatedLoad {
	counts := map[string]int{}
	for _, s := range lot {
		counts[s.own.Workload]++
	}
	return slices.MaxFunc(lot, func(a, b *seatedLoad) int { return counts[a.own.Workload] - counts[b.own.Workload] })
}

func (s *seatedLoad) parkIfStuck(unanswered context.Context, calm func() bool) {
	for {
		select {
		case <-unanswered.Done():
			return
		case <-time.After(stuckAfter):
		}
		if calm() {
			s.park()
			return
		}
	}
}

// A pacedBody parks its load when the client is what holds it up. The copy loop
// writes to the client between two reads.
type pacedBody struct {
	io.ReadCloser
	load    *seatedLoad
	gzipped bool

	timer              *time.Timer
	handedOver         time.Time
	inClient, upstream time.Duration
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if b.load.released.Load() {
		return b.ReadCloser.Read(p)
	}
	start := time.Now()
	if b.timer != nil {
		b.timer.Stop()
		b.inClient += start.Sub(b.handedOver)
	}
	n, err := b.ReadCloser.Read(p)
	b.handedOver = time.Now()
	b.upstream += b.handedOver.Sub(start)

	switch allowance := max(slowClientAfter, b.upstream) - b.inClient; {
	case b.load.parked.Load():
		if b.load.pool.Full() {
			time.Sleep(b.timeFor(n) - b.handedOver.Sub(start))
		}
	case b.timer == nil:
		b.timer = time.AfterFunc(allowance, b.load.park)
	default:
		b.timer.Reset(allowance)
	}
	return n, err
}

func (b *pacedBody) timeFor(bytes int) time.Duration {
	const denserWhenGzipped = 4
	if b.gzipped {
		bytes *= denserWhenGzipped
	}
	return time.Duration(bytes) * time.Second / parkedBytesPerSecond
}
