package admission

import (
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/fairqueue"
	"seawall.dev/seawall/proxy/internal/seating"
	"seawall.dev/seawall/proxy/internal/status"
)

// A heavy load that is not keeping its apiserver busy is parked: it gives up its
// seat, but stays open and counted, so that nobody can pile such loads up.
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

// serveLoad holds a seat until the collection has come through, since the
// apiserver encodes it as it goes.
func (c *Controller) serveLoad(w http.ResponseWriter, req *exchange.Request, next exchange.Handler) {
	seat, heavy, refusal := c.seatLoad(req)
	if refusal != nil {
		refusal.Write(w, req)
		return
	}
	if seat == nil {
		next(w, req)
		return
	}
	s := &seatedLoad{seat: seat, pool: c.lightLoads, leave: func() {}}
	if heavy {
		s.pool = c.heavyLoads
		req.Upstream, s.leave = c.capacity.Place()
	}
	defer s.release()
	req.Load.OnDelivered(func(exchange.Delivery) { s.release() })
	if req.Observing {
		next(w, req)
		return
	}
	ended := make(chan struct{})
	defer close(ended)
	if heavy {
		go s.parkIfStuck(ended, c.capacity.Calm)
	}
	req.OnResponse(func(response *http.Response) {
		s.answered.Store(true)
		if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusSwitchingProtocols {
			s.release()
			return
		}
		exchange.WrapBody(response, func(body io.ReadCloser) io.ReadCloser {
			return &pacedBody{ReadCloser: body, load: s, gzipped: response.Header.Get("Content-Encoding") != ""}
		})
	})
	next(w, req)
}

// seatLoad looks at the price again once seated, because the loads ahead in the
// queue have been measured meanwhile.
func (c *Controller) seatLoad(req *exchange.Request) (seat *fairqueue.Seat, heavy bool, refusal *status.Refusal) {
	take := func() {
		pool, claim := c.lightLoads, seating.ClaimOf(req)
		if heavy = req.Load.Heavy(); heavy {
			pool, claim.Rank = c.heavyLoads, int(req.Load.Rank)
			if fleet := req.Load.Fleet; fleet != "" && fleet != claim.Workload {
				claim.Workload, claim.Client = fleet, claim.Workload+" "+claim.Client
			}
		}
		seat, refusal = pool.Take(req, claim)
	}
	if take(); refusal == nil && heavy != req.Load.Heavy() {
		seat.Release()
		take()
	}
	return seat, heavy, refusal
}

// A seatedLoad's methods may be called from timers, and more than once.
type seatedLoad struct {
	pool  *seating.Pool
	seat  *fairqueue.Seat
	leave func()

	answered, parked, released atomic.Bool
}

func (s *seatedLoad) release() {
	s.released.Store(true)
	s.leave()
	s.seat.Release()
}

func (s *seatedLoad) park() {
	s.parked.Store(true)
	s.leave()
	s.seat.Park()
}

func (s *seatedLoad) parkIfStuck(ended <-chan struct{}, calm func() bool) {
	for {
		select {
		case <-ended:
			return
		case <-time.After(stuckAfter):
		}
		if s.answered.Load() {
			return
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
