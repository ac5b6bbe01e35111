package capacity

import (
	"slices"
	"time"
)

const (
	// windowSize probes make one decision, which goes by the second slowest.
	windowSize = 8
	// After a limit proves too high it is not tried again for a pause, which
	// doubles each time, since every try costs the light requests something.
	firstPause = 2 * time.Second
	lastPause  = 2 * time.Minute
	// baselineMemory is how long the quickest probe is remembered, at least.
	baselineMemory = 5 * time.Minute
	// crowdingDelay is about what one more load per core adds to light requests.
	crowdingDelay = 100 * time.Millisecond
	// maxLimit applies where an upstream does not tell its cores.
	maxLimit = 256
)

// A limit is the number of heavy loads that one upstream can take at once.
type limit struct {
	seats int

	quickest    [2]time.Duration // in this period of baselineMemory, and the one before
	periodStart time.Time

	window  []time.Duration
	slack   bool          // some probe of this window saw a seat unused
	typical time.Duration // the last window's latency

	tooHigh int // the last limit that hurt, or zero
	pause   time.Duration
	retryAt time.Time
}

// ceiling keeps a core free unless the tolerance allows for sharing cores. It
// spares a small apiserver the experiment that would show as much.
func ceiling(cores int, tolerance time.Duration) int {
	if cores == 0 {
		return maxLimit
	}
	return max(1, cores-1+cores*int(tolerance/crowdingDelay))
}

func (l *limit) baseline() time.Duration { return min(l.quickest[0], l.quickest[1]) }

// calm reports whether light requests were last seen to be well within the
// tolerance.
func (l *limit) calm(tolerance time.Duration) bool { return l.typical-l.baseline() <= tolerance/2 }

// observe takes a probe's latency, and how many seats were in use.
func (l *limit) observe(latency, tolerance time.Duration, inFlight, most int) {
	now := time.Now()
	switch {
	case l.periodStart.IsZero():
		l.quickest, l.periodStart = [2]time.Duration{latency, latency}, now
	case now.Sub(l.periodStart) > baselineMemory:
		l.quickest, l.periodStart = [2]time.Duration{latency, l.quickest[0]}, now
	}
	l.quickest[0] = min(l.quickest[0], latency)
	l.seats = min(l.seats, most)
	if inFlight == 0 {
		l.window, l.slack, l.typical = l.window[:0], false, latency
		return // whatever slows it now, fewer loads would not help
	}

	l.window = append(l.window, latency)
	l.slack = l.slack || inFlight < l.seats
	slices.Sort(l.window)
	secondSlowest := l.window[max(len(l.window)-2, 0)]
	hurts := len(l.window) > 1 && secondSlowest-l.baseline() > tolerance
	if !hurts && len(l.window) < windowSize {
		return
	}
	l.typical = secondSlowest
	switch {
	case hurts && inFlight <= l.seats: // otherwise the last cut has yet to take effect
		l.lower(now)
	case l.calm(tolerance) && !l.slack:
		l.raise(now, most)
	}
	l.window, l.slack = l.window[:0], false
}

func (l *limit) lower(now time.Time) {
	if l.seats > 1 {
		l.tooHigh, l.pause = l.seats, min(max(2*l.pause, firstPause), lastPause)
		l.retryAt = now.Add(l.pause)
		l.seats = max(1, l.seats*2/3)
	}
}

func (l *limit) raise(now time.Time, most int) {
	if l.tooHigh > 0 && l.seats >= l.tooHigh {
		l.tooHigh, l.pause = 0, l.pause/2 // it holds now
	}
	switch {
	case l.tooHigh == 0 && l.pause == 0:
		l.seats *= 2
	case l.seats+1 < l.tooHigh, now.After(l.retryAt):
		l.seats++
	}
	l.seats = min(l.seats, most)
}
