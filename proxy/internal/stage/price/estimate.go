package price

import (
	"math"
	"slices"
	"sync/atomic"
	"time"
)

const (
	estimateLifetime = time.Hour
	// An estimate loses at most half of its excess per halfLife, and per response.
	halfLife = 30 * time.Second
)

// An estimate rises at once but falls slowly, so that a caller cannot talk a price down
// and then abuse it. It is written under the pricer's mutex.
type estimate struct {
	cost atomic.Int64
	// measured says that a whole response has been seen.
	measured atomic.Bool
	updated  time.Time
	// A response can be slow for the neighbours' sake, so only the least of the
	// last few times is believed.
	times [4]time.Duration
	next  int
}

func (e *estimate) value() time.Duration { return time.Duration(e.cost.Load()) }

func (e *estimate) update(cost, worked time.Duration, complete bool, now time.Time) {
	if complete {
		e.times[e.next%len(e.times)] = worked
		e.next++
		cost = max(cost, slices.Min(e.times[:]))
		defer e.measured.Store(true)
	}
	if old := e.value(); cost < old {
		kept := math.Exp2(-min(1, float64(now.Sub(e.updated))/float64(halfLife)))
		cost += time.Duration(float64(old-cost) * kept)
	}
	e.cost.Store(int64(cost))
	e.updated = now
}
