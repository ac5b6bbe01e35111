package fairqueue

import (
	"container/heap"
	"time"
)

// load returns the weight that counts against a flow.
func (p *Pool) load(f *flow, now time.Time) weight {
	if now.Before(p.calmAt) {
		return f.open
	}
	return f.held
}

// barred reports whether a seat must wait for its own workload's, and so lets others pass.
func (p *Pool) barred(s *Seat) bool {
	workload := s.client.parent
	return p.limits.PerWorkload > 0 && workload.seats >= int64(p.limits.PerWorkload) ||
		s.need.Bytes > 0 && workload.bytes > 0 && workload.bytes+s.need.Bytes > p.limits.Bytes-p.root.bytes
}

// hasRoom lets a seat overfill the pool, so that small ones cannot starve a large one. A workload
// gets the number of its seats that comes nearest to the limit, and at least one.
func (p *Pool) hasRoom(s *Seat, now time.Time) bool {
	limit := weigh(p.limits.Seats)
	return p.load(&p.root, now) < limit && p.load(s.client.parent, now)+min(s.weight, limit)/2 < limit
}

// withinShare reports whether a seat leaves its workload within an equal part of its level's share.
// Among many workloads that is too small for any, so the next may have what the level has left. It may overfill
// the level's guaranteed part, or small seats, which come back at once, would keep it waiting for good.
func (p *Pool) withinShare(s *Seat, next bool, now time.Time) bool {
	if p.limits.Guaranteed == 0 {
		return false
	}
	level, active := s.level(), 0
	for _, other := range p.levels {
		if len(other.children) > 0 {
			active += other.share
		}
	}
	guaranteed := weigh(float64(level.share) * p.limits.Guaranteed / float64(p.totalShares))
	share := max(weigh(float64(level.share)*p.limits.Seats/float64(active)), guaranteed)
	own, all := p.load(s.client.parent, now), p.load(level, now)
	return own+s.weight <= share/weight(len(level.children)) || next && own == 0 && (all+s.weight <= share || s.weight <= guaranteed && all < guaranteed)
}

func (p *Pool) goesAtOnce(s *Seat, now time.Time) bool {
	return !p.barred(s) && (p.root.queued == 0 && p.hasRoom(s, now) || s.client.parent.queued == 0 && p.withinShare(s, s.level().queued == 0, now))
}

// dispatch seats waiters until none is left that could be seated.
func (p *Pool) dispatch(now time.Time) {
	for seat := p.next(now); seat != nil; seat = p.next(now) {
		p.admit(seat, now)
	}
	p.setTimer(now)
}

func (p *Pool) next(now time.Time) *Seat {
	var inTurn *Seat
	for _, level := range p.levels {
		switch seat := p.nextOf(level); {
		case seat == nil:
		case p.withinShare(seat, true, now):
			return seat
		case inTurn == nil || level.charge < inTurn.level().charge:
			inTurn = seat
		}
	}
	if inTurn != nil && p.hasRoom(inTurn, now) {
		return inTurn
	}
	return nil
}

// nextOf passes over barred workloads in the order of their heap, which is nearly that of their turns.
func (p *Pool) nextOf(level *flow) *Seat {
	for _, workload := range level.waiting {
		if seat := workload.next(); !p.barred(seat) {
			return seat
		}
	}
	return nil
}

// refill gives a workload its share back, although a larger seat may be next in its level.
func (p *Pool) refill(workload *flow, now time.Time) {
	for workload.queued > 0 {
		seat := workload.next()
		if p.barred(seat) || !p.withinShare(seat, false, now) {
			return
		}
		p.admit(seat, now)
	}
}

func (p *Pool) admit(seat *Seat, now time.Time) {
	p.grant(seat, now)
	p.dequeue(seat)
	seat.decide(nil)
}

// advance parks and releases the seats that are due.
func (p *Pool) advance(now time.Time) {
	for len(p.due) > 0 && !p.due[0].dueAt.After(now) {
		s, at := p.due[0], now
		if p.model != nil {
			at = s.dueAt // its clock may have leapt
		}
		switch calmEnough := p.calmAt.Add(s.need.ParkAfter); {
		case s.leaving:
			s.release(at)
		case s.dueAt.Before(calmEnough):
			p.schedule(s, calmEnough)
			continue
		default:
			s.park(at)
		}
		p.dispatch(at)
	}
}

// setTimer sets one only while claims wait, since one for each seat would cost more than the seat.
func (p *Pool) setTimer(now time.Time) {
	next := p.calmAt
	if len(p.due) > 0 && (!next.After(now) || p.due[0].dueAt.Before(next)) {
		next = p.due[0].dueAt
	} else if !next.After(now) {
		return
	}
	switch {
	case p.root.queued == 0 || p.model != nil:
	case p.timer == nil:
		p.timer = time.AfterFunc(next.Sub(now), func() { p.change(func() {}) })
	default:
		p.timer.Reset(next.Sub(now))
	}
}

func (p *Pool) schedule(s *Seat, at time.Time) {
	if s.dueAt = at; s.dueIndex < 0 {
		heap.Push(&p.due, s)
	} else {
		heap.Fix(&p.due, s.dueIndex)
	}
}

// dueSeats has first the seat that is next to be parked or released.
type dueSeats []*Seat

func (d dueSeats) Len() int           { return len(d) }
func (d dueSeats) Less(i, j int) bool { return d[i].dueAt.Before(d[j].dueAt) }

func (d dueSeats) Swap(i, j int) {
	d[i], d[j] = d[j], d[i]
	d[i].dueIndex, d[j].dueIndex = i, j
}

func (d *dueSeats) Push(x any) {
	s := x.(*Seat)
	s.dueIndex, *d = len(*d), append(*d, s)
}

func (d *dueSeats) Pop() any {
	last := len(*d) - 1
	s := (*d)[last]
	(*d)[last], *d, s.dueIndex = nil, (*d)[:last], -1
	return s
}
