package upstream

import (
	"math"
	"slices"
	"time"
)

const (
	// An upstream keeps its watches through a lapse of its health this short.
	briefLapse = 5 * time.Second
	// spreadTolerance is how far above the mean an upstream's watches may stay.
	spreadTolerance = 1.02
)

// Surplus returns, for every upstream, how many of its watches would be better
// off elsewhere. All of them would if it is not ready and another is.
//
// A restarted apiserver answers 410 to positions from before its start, so it
// counts towards the mean only once it has been ready for settled. By then a
// bookmark has moved every informer on.
func (s *Set) Surplus(settled time.Duration) map[string]int {
	surplus := map[string]int{}
	for name, group := range s.members.Load().byGroup {
		var total, serving int
		for _, u := range group {
			switch h := u.health.Load(); {
			case h.state == ready:
				surplus[u.Host], total, serving = 0, total+u.Watches(), serving+1
			case time.Since(h.since) >= briefLapse && s.hasStandIn(u):
				surplus[u.Host] = math.MaxInt
			default:
				surplus[u.Host] = 0
			}
		}
		even := s.settled(name, settled)
		for _, u := range group {
			if even && serving > 0 && u.Ready() {
				surplus[u.Host] = max(0, u.Watches()-int(math.Ceil(spreadTolerance*float64(total)/float64(serving))))
			}
		}
	}
	return surplus
}

// Displaced reports whether host stands in for a group that is settled again.
func (s *Set) Displaced(group, host string, settled time.Duration) bool {
	return !slices.ContainsFunc(s.In(group), func(u *Upstream) bool { return u.Host == host }) && s.settled(group, settled)
}

// settled reports whether a group has upstreams that are ready, and all of those
// have been for a time. With no time given, none is.
func (s *Set) settled(group string, settled time.Duration) bool {
	for _, u := range s.In(group) {
		if h := u.health.Load(); h.state == ready && time.Since(h.since) < settled {
			return false
		}
	}
	return settled > 0 && anyReady(s.In(group))
}
