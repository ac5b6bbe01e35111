package cache

import (
	"math"
	"time"
)

// An instant is nanoseconds of monotonic time since a clock was made.
type instant int64

const never instant = math.MaxInt64

// add saturates, so that a huge lifetime cannot wrap into the past.
func (i instant) add(d time.Duration) instant {
	if sum := i + instant(d); sum >= i {
		return sum
	}
	return never
}

type clock struct {
	start time.Time
}

func newClock() clock {
	return clock{start: time.Now()}
}

func (c *clock) now() instant {
	return instant(time.Since(c.start))
}
