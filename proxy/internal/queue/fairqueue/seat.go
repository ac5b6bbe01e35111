package fairqueue

import (
	"container/list"
	"time"
)

// A Seat is the right to have one request in flight.
type Seat struct {
	pool    *Pool
	client  *flow // nil once released
	granted time.Time
	parked  bool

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
	if s.client == nil {
		return
	}
	s.vacate()
	for f := s.client; f != &p.root; f = f.parent {
		f.open--
		f.reorder()
	}
	p.prune(s.client)
	s.client = nil
	p.dispatch()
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

func (s *Seat) vacate() {
	if s.parked {
		return
	}
	s.parked = true
	used := time.Since(s.granted)
	for f := s.client; f != &s.pool.root; f = f.parent {
		f.held--
		f.charge += used / time.Duration(f.share)
		f.reorder()
	}
	s.pool.root.held--
}

func (p *Pool) grant(seat *Seat) {
	seat.granted = time.Now()
	p.sequence++
	for f := seat.client; f != &p.root; f = f.parent {
		if f.queued == 0 {
			f.catchUp()
		}
		f.parent.clock = max(f.parent.clock, f.charge)
		f.held++
		f.open++
		f.turn = p.sequence
		f.reorder()
	}
	p.root.held++
}
