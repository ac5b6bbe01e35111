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

	// Used only while it is awaited.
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
	used := time.Since(s.granted)
	for f := s.client; f != &p.root; f = f.parent {
		f.held--
		f.charge += used / time.Duration(f.share)
		f.reorder()
	}
	p.root.held--
	p.prune(s.client)
	s.client = nil
	p.dispatch()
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
		f.turn = p.sequence
		f.reorder()
	}
	p.root.held++
}
