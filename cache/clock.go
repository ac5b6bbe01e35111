package cache

import (
	"math"
	"sync/atomic"
	"time"
)

// An instant is nanoseconds of monotonic time since a clock was started.
type instant int64

const never instant = math.MaxInt64

// add saturates, so that a huge lifetime cannot wrap into the past.
func (i instant) add(d time.Duration) instant {
	if sum := i + instant(d); sum >= i {
		return sum
	}
	return never
}

// trustCycles pass in less than margin on any counter faster than 42 MHz. Real
// ones run at gigahertz.
const (
	trustCycles = 1 << 22
	margin      = 100 * time.Millisecond
)

// A clock decides exactly whether a deadline has passed, mostly without the
// system clock, which costs more than the rest of a read.
//
// Its invariant: until trustCycles after stamp, the time is before horizon.
// The hardware ages the stamp, so unlike a ticker's time it cannot look fresh
// after the process was paused or starved.
type clock struct {
	start      time.Time
	stamp      atomic.Uint64
	horizon    atomic.Int64 // an instant; never goes back
	refreshing atomic.Bool
	coarse     bool // if false, horizon stays at never
}

func (c *clock) init() {
	cycle := cycles()
	c.start = time.Now()
	// Virtual time in a synctest bubble has no monotonic reading, and jumps
	// while no cycles pass.
	monotonic := c.start != c.start.Round(0) // not Equal, which ignores that reading
	c.coarse = haveCycles && monotonic
	c.horizon.Store(int64(never))
	c.refresh(cycle)
}

func (c *clock) now() instant {
	return instant(time.Since(c.start))
}

// reached reports whether deadline has come. cycle is a reading of cycles
// taken during the caller's operation.
func (c *clock) reached(deadline instant, cycle uint64) bool {
	// Unsigned, so a counter that went backwards is distrusted too.
	if cycle-c.stamp.Load() >= trustCycles {
		c.refresh(cycle)
	} else if deadline > instant(c.horizon.Load()) {
		return false
	}
	return c.now() >= deadline
}

// refresh never waits: a reader that loses the race has the system clock.
func (c *clock) refresh(cycle uint64) {
	if !c.coarse || !c.refreshing.CompareAndSwap(false, true) {
		return
	}
	// Horizon first: a new stamp must not vouch for an old horizon.
	c.horizon.Store(int64(c.now().add(margin)))
	c.stamp.Store(cycle)
	c.refreshing.Store(false)
}
