package fairqueue

import (
	"container/list"
	"time"
)

// A weight counts parts of a seat, so that sums come back to exactly zero.
type weight int64

const whole weight = 1 << 10

func seats(n int) weight { return weight(n) * whole }

func weigh(inSeats float64) weight {
	if inSeats <= 0 {
		return whole
	}
	const most = 1 << 20
	return max(1, weight(min(inSeats, most)*float64(whole)))
}

// A Seat is the right to have one request in flight.
type Seat struct {
	pool    *Pool
	client  *flow // nil once released
	weight  weight
	granted time.Time
	parked  bool

	// Used only where seats expire.
	older, newer *Seat

	// Used only while it is awaited.
	rank    int
	place   *list.Element
	decided chan error
}

// Release frees the seat. Further calls do nothing, nor do calls on nil.
func (s *Seat) Release() {
	if s == nil {
		return
	}
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.client != nil {
		s.release()
		p.dispatch()
	}
}

func (s *Seat) release() {
	p := s.pool
	s.vacate()
	for f := s.client; f != &p.root; f = f.parent {
		f.open -= s.weight
		f.reorder()
	}
	p.prune(s.client)
	s.client = nil
}

// Park frees the seat for others, but leaves it counted as open until Release.
func (s *Seat) Park() {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.client != nil {
		s.vacate()
		p.dispatch()
	}
}

// Reweigh changes the weight of a seat that is held, whether or not there is room.
func (s *Seat) Reweigh(inSeats float64) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.parked {
		return
	}
	more := weigh(inSeats) - s.weight
	s.weight += more
	for f := s.client; f != &p.root; f = f.parent {
		f.held += more
		f.open += more
		f.reorder()
	}
	p.root.held += more
	p.dispatch()
}

func (s *Seat) vacate() {
	if s.parked {
		return
	}
	s.parked = true
	p := s.pool
	used := time.Duration(float64(time.Since(s.granted)) * float64(s.weight) / float64(whole))
	for f := s.client; f != &p.root; f = f.parent {
		f.held -= s.weight
		f.charge += used / time.Duration(f.share)
		f.reorder()
	}
	p.root.held -= s.weight
	if p.config.Lifetime > 0 {
		p.expiring.remove(s)
	}
}

func (p *Pool) grant(seat *Seat, now time.Time) {
	seat.granted = now
	p.sequence++
	for f := seat.client; f != &p.root; f = f.parent {
		if f.queued == 0 {
			f.catchUp()
		}
		f.parent.clock = max(f.parent.clock, f.charge)
		f.held += seat.weight
		f.open += seat.weight
		f.turn = p.sequence
		f.reorder()
	}
	p.root.held += seat.weight
	if p.config.Lifetime > 0 {
		p.expiring.add(seat)
	}
}
