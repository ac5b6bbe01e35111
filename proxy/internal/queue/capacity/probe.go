package capacity

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

const (
	searchInterval = 25 * time.Millisecond  // while a limit may move
	busyInterval   = 250 * time.Millisecond // while none can
	idleInterval   = 5 * time.Second
	probeTimeout   = 2 * time.Second

	// pressedFor bridges the gap between two requests that find no room.
	pressedFor = 200 * time.Millisecond
	watchedFor = time.Second
	// strainedFor outlasts the calm that follows each cut.
	strainedFor = 10 * time.Second
)

// Press notes that a request found the work in flight at its bound.
func (t *Tracker) Press() {
	t.extend(&t.pressedUntil, pressedFor)
	t.Watch()
}

// Watch has the upstreams probed often, for a moment.
func (t *Tracker) Watch() {
	watched := t.holds(&t.watchedUntil)
	t.extend(&t.watchedUntil, watchedFor)
	if !watched {
		t.mu.Lock()
		defer t.mu.Unlock()
		for _, u := range t.upstreams {
			u.wake()
		}
	}
}

// Strained reports whether an upstream has lately delayed light requests by too much.
func (t *Tracker) Strained() bool { return t.holds(&t.strainedUntil) }

// Trackers is those of all upstream groups.
type Trackers []*Tracker

// Watch has every upstream probed often, for a moment.
func (all Trackers) Watch() {
	for _, t := range all {
		t.Watch()
	}
}

// Strained reports whether any upstream is.
func (all Trackers) Strained() bool { return slices.ContainsFunc(all, (*Tracker).Strained) }

func (t *Tracker) extend(until *atomic.Int64, d time.Duration) {
	until.Store(int64(time.Since(t.started) + d))
}

func (t *Tracker) holds(until *atomic.Int64) bool { return int64(time.Since(t.started)) < until.Load() }

func (u *tracked) wake() {
	select {
	case u.woken <- struct{}{}:
	default:
	}
}

func (t *Tracker) keepProbing(ctx context.Context, u *tracked) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(t.probe(ctx, u)):
		case <-u.woken:
			time.Sleep(searchInterval) // what is over by then needs no watching
		}
	}
}

func (t *Tracker) tolerance(patient bool) time.Duration {
	if patient {
		return t.tolerances.FirstLoads
	}
	return t.tolerances.Usual
}

// collapse acts on a probe that is overdue, if seawall's work can be the cause.
func (t *Tracker) collapse(u *tracked) {
	if t.holds(&t.watchedUntil) && u.Ready() && !u.onlyFirstLoads() {
		u.budget.cutTo(fewestDoublings)
		t.extend(&t.strainedUntil, strainedFor)
	}
}

func (t *Tracker) probe(ctx context.Context, u *tracked) (pause time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	t.mu.Lock()
	inUse, patient, pressed := u.seatsInUse(), u.onlyFirstLoads(), t.holds(&t.pressedUntil)
	// An overloaded upstream is slow to say so, and the work must not wait for that.
	overdue := time.AfterFunc(u.limit.baseline()+veryLate*t.tolerance(patient), func() { t.change(func() { t.collapse(u) }) })
	t.mu.Unlock()
	start := time.Now()
	err := u.Probe(ctx)
	overdue.Stop()
	latency, cores := time.Since(start), u.Cores()

	t.mu.Lock()
	defer t.mu.Unlock()
	inUse = max(inUse, u.seatsInUse()) // a seat is briefly empty between two loads
	tolerance := t.tolerance(patient || u.onlyFirstLoads())
	u.cores = cores
	most := ceiling(cores, t.tolerances.Usual)
	// A quick failure measures nothing, and must not open a limit.
	measured := err == nil || latency >= probeTimeout
	if measured {
		// The other replicas are taken to use their shares as fully.
		everywhere := inUse * u.limit.seats / t.portion(u.limit.seats)
		if u.crowded {
			everywhere, u.crowded = u.limit.seats, false
		}
		u.limit.observe(latency, tolerance, everywhere, most)
		if u.budget.observe(latency-u.limit.baseline(), tolerance, pressed || t.holds(&t.pressedUntil)) && u.Ready() {
			t.extend(&t.strainedUntil, strainedFor)
		}
	}
	t.resize()
	// A raised budget is watched until it is back, since work may now hurt without filling it.
	watched := t.holds(&t.watchedUntil) || u.budget.doublings > 0
	u.idle = inUse == 0 && !watched
	switch {
	case u.idle:
		return idleInterval
	case !measured, most == 1 && !watched:
		return busyInterval
	default:
		return searchInterval
	}
}
