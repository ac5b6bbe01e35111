package fairqueue

import "time"

// expiring lists the held seats of a pool with a Lifetime, oldest first. A timer runs
// only while claims wait, since one for each seat would cost more than the seat.
type expiring struct {
	oldest, newest *Seat
	timer          *time.Timer
}

func (e *expiring) add(s *Seat) {
	s.older = e.newest
	if s.older == nil {
		e.oldest = s
	} else {
		s.older.newer = s
	}
	e.newest = s
}

func (e *expiring) remove(s *Seat) {
	if s.older == nil {
		e.oldest = s.newer
	} else {
		s.older.newer = s.newer
	}
	if s.newer == nil {
		e.newest = s.older
	} else {
		s.newer.older = s.older
	}
	s.older, s.newer = nil, nil
}

// mostLifetimes keeps one enormous claim from closing a pool for minutes.
const mostLifetimes = 10

func (p *Pool) expiryOf(s *Seat) time.Time {
	lifetimes := min(float64(s.weight)/float64(seats(max(p.limits.Seats, 1))), mostLifetimes)
	return s.granted.Add(time.Duration(float64(p.config.Lifetime) * max(lifetimes, 1)))
}

// expire frees the seats whose time is up.
func (p *Pool) expire(now time.Time) {
	freed := false
	for s := p.expiring.oldest; s != nil && !now.Before(s.granted.Add(p.config.Lifetime)); {
		next := s.newer
		if !now.Before(p.expiryOf(s)) {
			s.release()
			freed = true
		}
		s = next
	}
	if freed {
		p.dispatch()
	}
}

// awaitExpiry sets the timer for the next seat to expire.
func (p *Pool) awaitExpiry() {
	e := &p.expiring
	if e.oldest == nil {
		return
	}
	next := p.expiryOf(e.oldest)
	for s := e.oldest.newer; s != nil && s.granted.Add(p.config.Lifetime).Before(next); s = s.newer {
		if expiry := p.expiryOf(s); expiry.Before(next) {
			next = expiry
		}
	}
	if e.timer != nil {
		e.timer.Reset(time.Until(next))
		return
	}
	e.timer = time.AfterFunc(time.Until(next), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.expire(time.Now())
		p.dispatch() // sets the timer again
	})
}
