// Package fairqueue hands out a bounded number of seats with nested fairness:
// between levels, then a level's workloads, then a workload's clients.
//
// Each of those is a flow in one tree, and is charged for the time it holds
// seats. A free seat goes to the waiting level with the least charge per share,
// and within it to the workload, then the client, with the fewest seats open
// and the least charge. A flow that starts to wait is brought up to its
// siblings' charge, so idleness earns no credit (start-time fair queuing).
//
// Idle seats are lent to anyone. Seats cannot be taken back, so a guarantee is
// kept by admitting a level that holds less than its share even while the pool
// is full. Such a pool never runs more than twice its seats.
//
// A claim may weigh more or less than a seat. It is admitted while any room is
// left, so that small claims cannot starve a large one.
//
// A full queue drops from its longest flow, so a flood cannot keep others from
// waiting. Flows exist only while they hold or await a seat.
package fairqueue

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Why a claim got no seat.
var (
	ErrFull    = errors.New("its queue is full")
	ErrTimeout = errors.New("it waited too long in its queue")
)

// Config fixes a pool's shape.
type Config struct {
	// Shares has each level's weight, all positive.
	Shares []int
	// Guarantee admits a level that is below its share even when all seats are
	// lent. Without it, Seats is a strict bound.
	Guarantee bool
	// MaxQueued bounds each level's queue.
	MaxQueued int
	MaxWait   time.Duration
	// Lifetime, if not zero, is when a seat frees itself. One that outweighs the whole
	// pool lasts longer in proportion.
	Lifetime time.Duration
	// Pressed, if not nil, is called for each claim that finds no room.
	Pressed func()
	Limits  Limits
}

// Limits are the bounds that may change while a pool runs.
type Limits struct {
	Seats int
	// PerWorkload bounds one workload's open seats in a level, parked ones
	// included, so that slow requests leave room for others.
	PerWorkload int
}

// SpareQuarter returns limits under which no workload gets the last quarter.
func SpareQuarter(size int) Limits {
	return Limits{Seats: size, PerWorkload: size - size/4}
}

// A Claim says whose request wants a seat.
type Claim struct {
	Level            int
	Workload, Client string
	// Rank puts a client before its siblings of a higher rank.
	Rank int
	// Weight is in seats. Zero means one.
	Weight float64
	// Waited is the part of MaxWait that it has spent elsewhere.
	Waited time.Duration
	// Stay, if not nil, is asked each time that MaxWait is over. It keeps its place for as
	// long again if that says so.
	Stay func() bool
}

// A Pool is a set of seats and the queues for them.
type Pool struct {
	config Config

	mu          sync.Mutex
	totalShares int
	limits      Limits
	root        flow
	levels      []*flow
	sequence    uint64
	spare       []*flow
	expiring    expiring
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

// Acquire waits for a seat. It fails with ErrFull, ErrTimeout or ctx's error.
func (p *Pool) Acquire(ctx context.Context, claim Claim) (*Seat, error) {
	p.mu.Lock()
	now := time.Now()
	p.expire(now)
	seat, level := p.newSeat(claim), p.levels[claim.Level]
	// Nobody who could be seated is ever left waiting, so this jumps no queue.
	if p.hasRoom(level, seat.client.parent) {
		p.grant(seat, now)
		p.mu.Unlock()
		return seat, nil
	}
	seat.decided = make(chan error, 1)
	p.enqueue(seat)
	if level.queued > p.config.MaxQueued {
		p.refuse(level.victim(seat.client), ErrFull)
	}
	p.awaitExpiry()
	p.mu.Unlock()

	p.press()
	if err := p.await(ctx, seat, claim); err != nil {
		return nil, err
	}
	return seat, nil
}

// Force takes a seat at once, and reports whether there was room for it.
func (p *Pool) Force(claim Claim) (seat *Seat, hadRoom bool) {
	p.mu.Lock()
	now := time.Now()
	p.expire(now)
	seat = p.newSeat(claim)
	hadRoom = p.hasRoom(p.levels[claim.Level], seat.client.parent)
	p.grant(seat, now)
	p.mu.Unlock()
	if !hadRoom {
		p.press()
	}
	return seat, hadRoom
}

func (p *Pool) press() {
	if p.config.Pressed != nil {
		p.config.Pressed()
	}
}

func (p *Pool) newSeat(claim Claim) *Seat {
	client := p.child(p.child(p.levels[claim.Level], claim.Workload), claim.Client)
	return &Seat{pool: p, rank: claim.Rank, weight: weigh(claim.Weight), client: client}
}

// Full reports whether every seat is held.
func (p *Pool) Full() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expire(time.Now())
	return p.root.held >= seats(p.limits.Seats)
}

// Ahead returns about how many of the waiting would be seated before a new claim, as workloads take turns.
func (p *Pool) Ahead(claim Claim) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	turns, workloads := 1, 0
	if own := p.levels[claim.Level].children[claim.Workload]; own != nil {
		turns += own.queued
	}
	for _, level := range p.levels {
		workloads += len(level.waiting)
	}
	return min(p.root.queued, turns*workloads)
}

func (p *Pool) await(ctx context.Context, seat *Seat, claim Claim) error {
	timeout := time.NewTimer(p.config.MaxWait - claim.Waited)
	defer timeout.Stop()
	var cause error
	for cause == nil {
		select {
		case err := <-seat.decided:
			return err
		case <-ctx.Done():
			cause = ctx.Err()
		case <-timeout.C:
			if claim.Stay != nil && claim.Stay() {
				timeout.Reset(p.config.MaxWait)
			} else {
				cause = ErrTimeout
			}
		}
	}
	p.mu.Lock()
	if seat.place != nil {
		p.refuse(seat, cause)
	}
	p.mu.Unlock()
	return <-seat.decided
}

// SetLimits changes the bounds. Seats above a lowered bound run to their end.
func (p *Pool) SetLimits(limits Limits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limits = limits
	p.dispatch()
}

// SetShares changes the levels' weights, all positive.
func (p *Pool) SetShares(shares []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.totalShares = 0
	for i, level := range p.levels {
		level.share = shares[i]
		p.totalShares += level.share
	}
	p.dispatch()
}

// Usage counts the seats that are held, rounded up, and the requests that wait.
type Usage struct{ Held, Queued int }

// Usage returns the pool's limit and each level's use of it.
func (p *Pool) Usage() (limit int, levels []Usage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expire(time.Now())
	for _, level := range p.levels {
		levels = append(levels, Usage{Held: int((level.held + whole - 1) / whole), Queued: level.queued})
	}
	return p.limits.Seats, levels
}

func (p *Pool) hasRoom(level, workload *flow) bool {
	if workload.open >= seats(p.limits.PerWorkload) {
		return false
	}
	if p.root.held < seats(p.limits.Seats) {
		return true
	}
	return p.config.Guarantee && level.held < seats(max(1, p.limits.Seats*level.share/p.totalShares))
}

// dispatch seats waiters until none is left that could be seated.
func (p *Pool) dispatch() {
	for p.root.queued > 0 {
		var next *flow
		for _, level := range p.levels {
			// The first workload has the fewest seats open: if it has no room, none has.
			if level.queued > 0 && p.hasRoom(level, level.waiting[0]) && (next == nil || level.charge < next.charge) {
				next = level
			}
		}
		if next == nil {
			p.awaitExpiry()
			return
		}
		seat := next.waiting[0].waiting[0].first()
		p.grant(seat, time.Now())
		p.dequeue(seat)
		seat.decided <- nil
	}
}

func (p *Pool) refuse(seat *Seat, cause error) {
	p.dequeue(seat)
	p.prune(seat.client)
	seat.decided <- cause
}

// Turns returns a way to take one of a few seats, fairly between names.
func Turns(atOnce, maxQueued int, maxWait time.Duration) func(ctx context.Context, name string) (end func(), _ error) {
	p := New(Config{Shares: []int{1}, MaxQueued: maxQueued, MaxWait: maxWait, Limits: Limits{Seats: atOnce, PerWorkload: atOnce}})
	return func(ctx context.Context, name string) (func(), error) {
		seat, err := p.Acquire(ctx, Claim{Workload: name})
		return seat.Release, err
	}
}
