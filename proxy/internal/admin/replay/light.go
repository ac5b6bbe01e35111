package replay

import (
	"slices"
	"time"
)

// strainMemory is how long slow light requests count against the apiserver.
const strainMemory = 5 * time.Second

// lightTimes follows how long light requests take.
type lightTimes struct {
	// tolerance is by how much they may be slowed before the apiserver is strained.
	tolerance time.Duration

	latest            [9]time.Duration
	seen              int
	typical, baseline time.Duration
	strainedUntil     time.Time
}

func (l *lightTimes) add(took time.Duration, now time.Time) {
	l.latest[l.seen%len(l.latest)] = took
	if l.seen++; l.seen < len(l.latest) {
		return
	}
	sorted := l.latest
	slices.Sort(sorted[:])
	if l.typical = sorted[len(sorted)/2]; l.baseline == 0 || l.typical < l.baseline {
		l.baseline = l.typical
	}
	if l.typical-l.baseline > l.tolerance {
		l.strainedUntil = now.Add(strainMemory)
	}
}

func (l *lightTimes) strained(now time.Time) bool { return now.Before(l.strainedUntil) }
