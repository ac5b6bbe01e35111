// Package fairqueue hands out a bounded weight of seats with nested fairness: between levels,
// then a level's workloads, then a workload's clients.
//
// Each of those is a flow in one tree, and is charged for the weight and the time of its seats.
// The turn is that of the waiting level with the least charge per share, and within it of the
// workload, then the client, with the least weight open and the least charge. A flow that starts
// to wait is brought up to its siblings' charge, so idleness earns no credit (start-time fair
// queuing).
//
// A full queue drops from its longest flow, so a flood cannot keep others from waiting. Flows
// exist only while they hold or await a seat.
package fairqueue

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Why a claim got no seat.
var (
	ErrFull      = errors.New("its queue is full")
	ErrTimeout   = errors.New("it waited too long in its queue")
	ErrWithdrawn = errors.New("it was withdrawn")
)

// Config fixes a pool's shape.
type Config struct {
	// Shares has each level's weight, all positive.
	Shares []int
	// MaxQueued bounds each level's queue.
	MaxQueued int
	MaxWait   time.Duration
	// Busy, if not nil, is called for each claim that waits, or leaves the pool half full.
	Busy   func()
	Limits Limits
}

// Limits are the bounds that may change while a pool runs.
type Limits struct {
	Seats float64
	// Guaranteed, if not zero, admits a claim that is within its fair share even when all seats
	// are taken. However few those are, each level has its share of this many.
	Guaranteed float64
	// PerWorkload, if not zero, bounds the number of one workload's open seats in a level.
	PerWorkload int
	// Bytes bounds those of the open seats. A workload may have as many as it leaves free, and
	// always one seat with any.
	Bytes int64
}

// A Need is what a claim takes of a pool.
type Need struct {
	// Weight is in seats. Zero means one.
	Weight float64
	Bytes  int64
	// ParkAfter, if not zero, is when the seat is parked by itself.
	ParkAfter time.Duration
	// These are only summed up, for Delay and Tolerance.
	Work, Tolerance time.Duration
}

// A Claim says whose request wants a seat.
type Claim struct {
	Level            int
	Workload, Client string
	// Rank puts a client before its siblings of a higher rank.
	Rank int
	Need
	// Renew, if not nil, gives its need when its turn has come. It is called on any goroutine, and
	// must not use the pool.
	Renew func() Need
	// Waited is the part of MaxWait that it has spent elsewhere.
	Waited time.Duration
	// Stay, if not nil, is asked each time that MaxWait is over. It keeps its place for as
	// long again if that says so.
	Stay func() bool
	// Withdraw, once it is closed, ends the wait.
	Withdraw <-chan struct{}
}

// A Pool is a set of seats and the queues for them.
type Pool struct {
	config Config
	// model is nil unless the pool only simulates.
	model *Model

	mu          sync.Mutex
	totalShares int
	limits      Limits
	root        flow
	levels      []*flow
	sequence    uint64
	spare       []*flow
	// working is the Work of the seats that are held, and tolerated the Tolerance of those that
	// are open, each times its weight.
	working, tolerated time.Duration
	// Until calmAt, parked seats count as held, and no other is parked.
	calmAt time.Time
	due    dueSeats
	timer  *time.Timer
}

// New returns an idle pool.
func New(config Config) *Pool {
	p := &Pool{config: config, limits: config.Limits}
	for _, share := range config.Shares {
		p.totalShares += share
		p.levels = append(p.levels, &flow{parent: &p.root, share: share})
	}
	return p
}

// lock returns the present, up to which it has brought the pool.
func (p *Pool) lock() time.Time {
	p.mu.Lock()
	now := p.now()
	p.advance(now)
	return now
}

// Acquire waits for a seat. It fails with ErrFull, ErrTimeout, ErrWithdrawn or ctx's error.
func (p *Pool) Acquire(ctx context.Context, claim Claim) (*Seat, error) {
	now := p.lock()
	seat := p.newSeat(&claim)
	if p.goesAtOnce(seat, now) {
		p.grant(seat, now)
		p.unlockAndTell()
		return seat, nil
	}
	seat.decided = make(chan error, 1)
	p.join(seat, now)
	p.unlockAndTell()
	if err := p.await(ctx, seat, &claim); err != nil {
		return nil, err
	}
	return seat, nil
}

// Force takes a seat at once, and reports whether there was room for it.
func (p *Pool) Force(claim Claim) (seat *Seat, hadRoom bool) {
	now := p.lock()
	defer p.unlockAndTell()
	seat = p.newSeat(&claim)
	hadRoom = p.goesAtOnce(seat, now)
	p.grant(seat, now)
	return seat, hadRoom
}

func (p *Pool) unlockAndTell() {
	busy := p.busy()
	if p.mu.Unlock(); busy && p.config.Busy != nil {
		p.config.Busy()
	}
}

func (p *Pool) busy() bool { return p.root.queued > 0 || 2*p.root.open >= weigh(p.limits.Seats) }

func (p *Pool) join(seat *Seat, now time.Time) {
	p.enqueue(seat)
	if level := seat.level(); level.queued > p.config.MaxQueued {
		p.refuse(level.victim(seat.client), ErrFull)
	}
	p.dispatch(now)
}

func (p *Pool) await(ctx context.Context, seat *Seat, claim *Claim) error {
	timeout := time.NewTimer(p.config.MaxWait - claim.Waited)
	defer timeout.Stop()
	var cause error
	for cause == nil {
		select {
		case err := <-seat.decided:
			return err
		case <-ctx.Done():
			cause = ctx.Err()
		case <-claim.Withdraw:
			cause = ErrWithdrawn
		case <-timeout.C:
			if claim.Stay != nil && claim.Stay() {
				timeout.Reset(p.config.MaxWait)
			} else {
				cause = ErrTimeout
			}
		}
	}
	p.change(func() {
		if seat.place != nil {
			p.refuse(seat, cause)
		}
	})
	return <-seat.decided
}

func (p *Pool) refuse(seat *Seat, cause error) {
	p.dequeue(seat)
	p.prune(seat.client)
	seat.decide(cause)
}

func (p *Pool) change(f func()) {
	now := p.lock()
	defer p.mu.Unlock()
	f()
	p.dispatch(now)
}

// SetLimits changes the bounds. Seats above a lowered bound run to their end.
func (p *Pool) SetLimits(limits Limits) { p.change(func() { p.limits = limits }) }

// CountParked has parked seats count in full until a moment.
func (p *Pool) CountParked(until time.Time) { p.change(func() { p.calmAt = until }) }

// SetShares changes the levels' weights, all positive.
func (p *Pool) SetShares(shares []int) {
	p.change(func() {
		p.totalShares = 0
		for i, level := range p.levels {
			level.share = shares[i]
			p.totalShares += level.share
		}
	})
}

// A State sums a pool up.
type State struct {
	// Busy is as in Config.
	Busy, Queued bool
	// Tolerance is the mean of the open seats', by weight, or zero.
	Tolerance time.Duration
}

// State returns the present one.
func (p *Pool) State() State {
	p.lock()
	defer p.mu.Unlock()
	return State{Busy: p.busy(), Queued: p.root.queued > 0, Tolerance: p.tolerated / time.Duration(max(p.root.open, 1))}
}

// Turns returns a way to take one of a few seats, fairly between names.
func Turns(atOnce, maxQueued int, maxWait time.Duration) func(ctx context.Context, name string) (end func(), _ error) {
	p := New(Config{Shares: []int{1}, MaxQueued: maxQueued, MaxWait: maxWait, Limits: Limits{Seats: float64(atOnce)}})
	return func(ctx context.Context, name string) (func(), error) {
		seat, err := p.Acquire(ctx, Claim{Workload: name})
		return seat.Release, err
	}
}
