package fairqueue

import (
	"container/heap"
	"container/list"
	"time"
)

// A weight counts parts of a seat, so that sums come back to exactly zero.
type weight int64

const whole weight = 1 << 12

func weigh(seats float64) weight {
	if seats <= 0 {
		return whole
	}
	return max(1, weight(seats*float64(whole)))
}

func (w weight) seats() float64 { return float64(w) / float64(whole) }

// A Seat is the right to have one request in flight. It is open until it is released, and held
// unless it is parked. Its methods do nothing on nil, or once it is released or about to be.
type Seat struct {
	pool            *Pool
	client          *flow // nil once released
	need            Need
	weight          weight
	granted         time.Time
	parked, leaving bool
	dueAt           time.Time
	dueIndex        int // negative unless it is due

	// Used only while it is awaited. backlog is the Work that it was queued with.
	rank    int
	renew   func() Need
	backlog time.Duration
	place   *list.Element
	decided chan error
}

func (p *Pool) newSeat(claim *Claim) *Seat {
	client := p.child(p.child(p.levels[claim.Level], claim.Workload), claim.Client)
	return &Seat{pool: p, client: client, need: claim.Need, weight: weigh(claim.Weight), rank: claim.Rank, renew: claim.Renew, dueIndex: -1}
}

func (s *Seat) level() *flow { return s.client.parent.parent }

func (s *Seat) decide(outcome error) {
	if s.renew = nil; s.decided != nil {
		s.decided <- outcome
	}
}

func (p *Pool) grant(s *Seat, now time.Time) {
	s.granted = now
	p.sequence++
	for f := s.client; f != &p.root; f = f.parent {
		if f.queued == 0 {
			f.catchUp()
		}
		f.parent.clock, f.turn = max(f.parent.clock, f.charge), p.sequence
	}
	s.count(1)
	if p.model != nil {
		s.leaving = true
		p.schedule(s, now.Add(p.model.Takes(s.need.Work, len(p.due)+1)))
	} else if s.need.ParkAfter > 0 {
		p.schedule(s, now.Add(s.need.ParkAfter))
	}
}

// count adds the seat to its flows, or with -1 takes it out.
func (s *Seat) count(sign int64) {
	p, open, held := s.pool, weight(sign)*s.weight, weight(0)
	if p.tolerated += time.Duration(open) * s.need.Tolerance; !s.parked {
		held, p.working = open, p.working+time.Duration(sign)*s.need.Work
	}
	for f := s.client; f != nil; f = f.parent {
		f.open, f.held, f.seats, f.bytes = f.open+open, f.held+held, f.seats+sign, f.bytes+sign*s.need.Bytes
		f.reorder()
	}
}

// vacate charges for the time that it was held.
func (s *Seat) vacate(now time.Time) {
	p := s.pool
	if s.dueIndex >= 0 {
		heap.Remove(&p.due, s.dueIndex)
	}
	if !s.parked {
		used := time.Duration(float64(now.Sub(s.granted)) * s.weight.seats())
		for f := s.client; f != &p.root; f = f.parent {
			f.charge += used / time.Duration(f.share)
		}
	}
	s.count(-1)
}

func (s *Seat) park(now time.Time) {
	s.vacate(now)
	s.parked = true
	s.count(1)
	s.pool.refill(s.client.parent, now)
}

func (s *Seat) release(now time.Time) {
	s.vacate(now)
	client := s.client
	s.client = nil
	s.pool.refill(client.parent, now)
	s.pool.prune(client)
}

func (s *Seat) change(f func(now time.Time)) {
	if s == nil {
		return
	}
	now := s.pool.lock()
	defer s.pool.mu.Unlock()
	if s.client != nil && !s.leaving {
		f(now)
		s.pool.dispatch(now)
	}
}

// Release frees the seat.
func (s *Seat) Release() { s.change(s.release) }

// Park frees the seat for others, but leaves it open.
func (s *Seat) Park() { s.change(s.park) }

// Reweigh changes what the seat takes from now on, whether or not there is room.
func (s *Seat) Reweigh(need Need) {
	s.change(func(now time.Time) { s.restart(need, s.parked, now) })
}

// ReleaseAfter has the seat held for a while more, with another need.
func (s *Seat) ReleaseAfter(d time.Duration, need Need) {
	s.change(func(now time.Time) {
		s.restart(need, false, now)
		s.leaving = true
		s.pool.schedule(s, now.Add(d))
	})
}

func (s *Seat) restart(need Need, parked bool, now time.Time) {
	s.vacate(now)
	s.need, s.weight, s.granted, s.parked = need, weigh(need.Weight), now, parked
	if s.count(1); !parked && need.ParkAfter > 0 {
		s.pool.schedule(s, now.Add(need.ParkAfter))
	}
}
