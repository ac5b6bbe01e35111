package fairqueue

import "time"

// A Model stands in for the clock and the servers of a pool that only simulates.
type Model struct {
	Now func() time.Time
	// Takes returns how long a seat is held for some work, when so many are.
	Takes func(work time.Duration, held int) time.Duration
}

// NewSimulated returns a pool for Simulate, in which nobody really waits.
func NewSimulated(config Config, model Model) *Pool {
	p := New(config)
	p.model = &model
	return p
}

func (p *Pool) now() time.Time {
	if p.model != nil {
		return p.model.Now()
	}
	return time.Now()
}

// Simulate returns a claim's Delay, and lets it take its turn unless it would have given up.
func (p *Pool) Simulate(claim Claim, longestWait time.Duration) time.Duration {
	now := p.lock()
	defer p.mu.Unlock()
	seat := p.newSeat(&claim)
	delay := p.delay(seat, now)
	switch {
	case delay == 0:
		p.grant(seat, now)
	case delay <= longestWait:
		p.join(seat, now)
	default:
		p.prune(seat.client)
	}
	return delay
}

// Delay returns about how long a claim would wait, if each seat gets through a second of Work in
// each second. It is zero only if the claim would not wait.
func (p *Pool) Delay(claim Claim) time.Duration {
	now := p.lock()
	defer p.mu.Unlock()
	seat := p.newSeat(&claim)
	defer p.prune(seat.client)
	return p.delay(seat, now)
}

// delay adds up what others get by fair turns, while its own workload's backlog is worked off.
func (p *Pool) delay(s *Seat, now time.Time) time.Duration {
	if p.goesAtOnce(s, now) {
		return 0
	}
	level := s.level()
	inLevel := min(level.backlog, (s.client.parent.backlog+s.need.Work)*time.Duration(len(level.waiting)))
	ahead := inLevel + p.working/2
	for _, other := range p.levels {
		if other != level {
			ahead += min(other.backlog, (inLevel+s.need.Work)*time.Duration(other.share)/time.Duration(level.share))
		}
	}
	return max(1, time.Duration(float64(ahead)/p.limits.Seats))
}
