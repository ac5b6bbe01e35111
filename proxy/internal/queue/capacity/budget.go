package capacity

import (
	"cmp"
	"math"
	"time"
)

const (
	// assumedCores stands in where an upstream does not tell its own.
	assumedCores = 2
	// A budget stays between these many doublings of its start.
	fewestDoublings, mostDoublings = -2, 10
	// Two late probes among the last few are no accident, nor is one that is very late.
	recentProbes = 4
	veryLate     = 4
	// For waryFor after a cut, the budget grows slowly.
	waryFor = 10 * time.Second
	// An unused budget goes back to its start by one doubling in each settleTime.
	settleTime = 5 * time.Second
)

// A budget is how much estimated work one upstream may have in flight, apart from heavy
// loads. It starts from what its cores get through within the tolerance. Estimates are
// rough, and a request may only be waiting, so the probe has the last word.
type budget struct {
	doublings float64
	// sinceLate counts the probes that have come since a late one, while that is recent.
	sinceLate, calmInARow int
	cut, used             time.Time
}

func (b *budget) work(tolerance time.Duration, cores int) time.Duration {
	return time.Duration(float64(tolerance) * float64(cmp.Or(cores, assumedCores)) * math.Exp2(b.doublings))
}

// observe takes a probe's delay, and whether the budget was used up meanwhile. It
// reports whether the upstream is strained.
func (b *budget) observe(delay, tolerance time.Duration, pressed bool) (strained bool) {
	now := time.Now()
	strained = b.hurts(delay, tolerance)
	b.calmInARow++
	if delay > tolerance/2 {
		b.calmInARow = 0
	}
	step, evidence := 1.0, recentProbes
	if now.Sub(b.cut) < waryFor {
		step, evidence = 0.25, windowSize
	}
	switch {
	case strained:
		if !pressed && b.doublings > 0 { // it was raised for work that only waited, and now bounds nothing
			b.doublings /= 2
		}
		b.cutTo(b.doublings - 1)
	case !pressed:
		b.settle(now)
		return strained
	case b.calmInARow >= evidence:
		b.doublings, b.calmInARow = min(b.doublings+step, mostDoublings), 0
	}
	b.used = now
	return strained
}

func (b *budget) cutTo(doublings float64) {
	now := time.Now()
	b.doublings, b.cut, b.used = max(doublings, fewestDoublings), now, now
}

func (b *budget) hurts(delay, tolerance time.Duration) bool {
	again := b.sinceLate > 0
	switch late := delay > tolerance; {
	case late && again:
		b.sinceLate = 0
		return true
	case late, again:
		b.sinceLate = (b.sinceLate + 1) % recentProbes
	}
	return false
}

func (b *budget) settle(now time.Time) {
	if now.Sub(b.used) >= settleTime {
		b.doublings, b.used = b.doublings-max(-1, min(b.doublings, 1)), now
	}
}
