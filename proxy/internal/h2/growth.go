package h2

import (
	"time"

	"golang.org/x/sync/semaphore"
)

// mostWindow carries 400 MB a second over a round trip of 20 ms.
const mostWindow = 8 << 20

// A growth widens the window of a response that would otherwise wait for round trips. A window is what a
// stalled reader can leave in memory, so all that is added comes out of one budget, until the body is closed.
type growth struct {
	budget *semaphore.Weighted
	added  int
	// read is how much of the present window has been read, and since when.
	read  int
	since time.Time
}

// grow takes bytes that were read, and returns by how much the window has grown. It doubles if all of it was
// read within about a round trip, for then neither the server nor the reader was the slower.
func (g *growth) grow(bytes int, roundTrip time.Duration) (by int) {
	if g.read == 0 {
		g.since = time.Now()
	}
	window := streamWindow + g.added
	if g.read += bytes; g.read < window {
		return 0
	}
	if g.read = 0; window >= mostWindow || time.Since(g.since) > 2*roundTrip || !g.budget.TryAcquire(int64(window)) {
		return 0
	}
	g.added += window
	return window
}

func (g *growth) end() {
	if g != nil {
		g.budget.Release(int64(g.added))
		g.added = 0
	}
}
