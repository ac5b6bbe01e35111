package admission

import (
	"cmp"
	"context"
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
	// A light load counts for so little towards a level's bound.
	lightBurden = 1.0 / 32
	// A calm upstream that has not begun to answer after stuckAfter is waiting
	// for something, perhaps for a webhook whose own load needs the seat.
	stuckAfter = time.Second
)

// parking has each level's parked loads, oldest first.
type parking struct {
	mu     sync.Mutex
	levels [exchange.Levels][]*seatedLoad
}

// holds reports whether a load is parked under the claim's name.
func (p *parking) holds(claim fairqueue.Claim) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.levels[claim.Level], func(s *seatedLoad) bool { return s.parkedUnder == claim.Workload })
}

// A seatedLoad's methods may be called from timers, and more than once.
type seatedLoad struct {
	controller *Controller
	own        fairqueue.Claim
	resource   string
	leave      func()
	cutOff     func()
	// rest releases its seat, which may have to idle first. It is nil if it need not.
	rest func(*fairqueue.Seat)

	// Once it is sent, these are written under the parking's mutex.
	need             need
	seat             *fairqueue.Seat
	parkedUnder      string
	parked, released atomic.Bool
}

func (s *seatedLoad) pool() *pool.Pool {
	if s.need.heavy {
		return s.controller.heavyLoads
	}
	return s.controller.lightLoads
}

// crowded reports whether the pool that it left has no room.
func (s *seatedLoad) crowded() bool {
	s.controller.parking.mu.Lock()
	defer s.controller.parking.mu.Unlock()
	return s.pool().Full()
}

// stuckClaim names a workload's loads of one resource, since a broken webhook is no
// reason to hold up its loads of others.
func (s *seatedLoad) stuckClaim() fairqueue.Claim {
	claim := s.own
	claim.Workload += "\x00" + s.resource
	return claim
}

// grow makes room for a load that proves larger than was thought. It is too late to wait.
func (s *seatedLoad) grow(n need) {
	s.controller.parking.mu.Lock()
	defer s.controller.parking.mu.Unlock()
	wasHeavy := s.need.heavy
	if s.released.Load() || !n.heavy || wasHeavy && n.weight <= s.need.weight {
		return
	}
	s.need = n
	switch {
	case s.parked.Load():
		s.count(s.own)
	case wasHeavy:
		s.seat.Reweigh(n.weight)
	default:
		s.swapSeat(s.own)
	}
}

func (s *seatedLoad) swapSeat(claim fairqueue.Claim) {
	claim.Weight = s.need.weight
	seat, _ := s.pool().Force(claim)
	s.seat.Release()
	s.seat = seat
}

// count has a parked load counted under a name. Its seat may have been a whole fleet's.
func (s *seatedLoad) count(under fairqueue.Claim) {
	s.swapSeat(under)
	s.seat.Park()
	s.parkedUnder = under.Workload
}

func (s *seatedLoad) release() {
	s.controller.parking.mu.Lock()
	defer s.controller.parking.mu.Unlock()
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
		lot := &s.controller.parking.levels[s.own.Level]
		*lot = slices.DeleteFunc(*lot, func(other *seatedLoad) bool { return other == s })
	}
}

func (s *seatedLoad) park(under fairqueue.Claim) {
	s.controller.parking.mu.Lock()
	defer s.controller.parking.mu.Unlock()
	if s.released.Load() || s.parked.Swap(true) {
		return
	}
	s.leave()
	s.count(under)
	lot := &s.controller.parking.levels[s.own.Level]
	*lot = append(*lot, s)
	for victim := excess(*lot); victim != nil; victim = excess(*lot) {
		victim.cutOff()
		victim.releaseLocked()
	}
}

// excess returns nil while a lot is within its bound, and else the oldest load of the
// workload that has parked the most.
func excess(lot []*seatedLoad) *seatedLoad {
	if len(lot) <= parkedPerLevel {
		return nil
	}
	var total float64
	burdens := map[string]float64{}
	for _, s := range lot {
		burden := lightBurden
		if s.need.heavy {
			burden = max(burden, s.need.weight)
		}
		total += burden
		burdens[s.own.Workload] += burden
	}
	if total <= parkedPerLevel {
		return nil
	}
	return slices.MaxFunc(lot, func(a, b *seatedLoad) int { return cmp.Compare(burdens[a.own.Workload], burdens[b.own.Workload]) })
}

func (s *seatedLoad) parkIfStuck(unanswered context.Context) {
	for {
		select {
		case <-unanswered.Done():
			return
		case <-time.After(stuckAfter):
		}
		if s.controller.config.Capacity.Calm() {
			s.park(s.stuckClaim())
			return
		}
	}
}
