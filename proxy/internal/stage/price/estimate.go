package price

import (
	"math"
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
	// logged has the latest costs that an audit log suggests.
	logged [4]time.Duration
}

func (e *estimate) value() time.Duration { return time.Duration(e.cost.Load()) }

func (e *estimate) update(cost time.Duration, complete bool, now time.Time) {
	if complete {
		defer e.measured.Store(true)
	}
	if old := e.value(); cost < old {
		kept := math.Exp2(-min(1, float64(now.Sub(e.updated))/float64(halfLife)))
		cost += time.Duration(float64(old-cost) * kept)
	}
	e.cost.Store(int64(cost))
	e.updated = now
}
