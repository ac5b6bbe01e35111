package watches

import (
	"math"
	"time"
)

// Each second, a fortieth of the watches may be moved, within these bounds.
const (
	paceDivisor = 40
	leastPace   = 5
	mostPace    = 500
)

// Upstreams say where watches should not be.
type Upstreams interface {
	// Surplus has every upstream, and math.MaxInt for one that should have none.
	Surplus(settled time.Duration) map[string]int
	// Displaced reports whether upstream stands in for a group that is settled again.
	Displaced(group, upstream string, settled time.Duration) bool
}

// Pace returns how many watches may be ended in one second.
func (r *Registry) Pace() int { return min(max(r.Open()/paceDivisor, leastPace), mostPace) }

// Drift ends one second's worth of the watches that are on the wrong upstream.
// For balance alone it ends only those that will be resumed, and that are older
// than settled, so that their position is recent.
func (r *Registry) Drift(upstreams Upstreams, settled time.Duration) {
	surplus := upstreams.Surplus(settled)
	r.End("rebalance", r.Pace(), func(w *Watch) bool {
		at := w.Placement()
		if at == nil {
			return false
		}
		switch n, member := surplus[at.Upstream]; {
		case !member, n == math.MaxInt:
			return true
		case !w.Resumable || !w.Underway() || time.Since(at.Since) < settled:
			return false
		case n > 0:
			surplus[at.Upstream]--
			return true
		default:
			return upstreams.Displaced(at.Group, at.Upstream, settled)
		}
	})
}
