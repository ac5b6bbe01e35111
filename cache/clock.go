package cache

import (
	"math"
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

// A clock reads only the monotonic time, which costs less than time.Now.
type clock struct{ start time.Time }

func (c clock) now() instant { return instant(time.Since(c.start)) }
