// Package capacity finds how much each upstream can take at once: how many heavy loads,
// and how much other work.
//
// Both start from what the smallest apiserver survives. While either is used up, it
// times a light read, allows more for as long as that read is not delayed, and less
// when it is. The read is seawall's own, so no caller's slow webhook or large object can
// steer the search.
package capacity

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// An Upstream is what capacity needs of one apiserver.
type Upstream struct {
	Name  string
	Ready func() bool
	// Cores returns its processors, or zero if unknown.
	Cores func() int
	// Probe makes one light read.
	Probe func(context.Context) error
}

// Tolerances say by how much a light request may be delayed.
type Tolerances struct {
	Usual time.Duration
	// FirstLoads applies while no other heavy loads run. They end by themselves, and a
	// lease has seconds to spare.
	FirstLoads time.Duration
}

// A Tracker holds every upstream's limits, and places loads within them.
type Tracker struct {
	tolerances Tolerances
	started    time.Time
	// Each of these is a moment, counted from started, that every request may read.
	pressedUntil, watchedUntil, strainedUntil atomic.Int64

	mu        sync.Mutex
	upstreams []*tracked
	resized   func(Size)
	size      Size
	replicas  int
	apart     bool
	// share is this replica's part of the heavy seats, and duty the part of the time for
	// which its seats may be busy.
	demand, share, duty float64
}

// A Size sums up the upstreams that are ready. No number is ever zero.
type Size struct {
	Upstreams, HeavySeats int
	// Work is how much estimated cost may be in flight, apart from heavy loads.
	Work time.Duration
}

type tracked struct {
	Upstream
	limit  limit
	budget budget
	cores  int
	// inFlight is in thousandths of a seat, so that it comes back to exactly zero.
	inFlight, impatient int
	// crowded says that other replicas have kept a load waiting since the last probe.
	crowded bool
	idle    bool
	woken   chan struct{}
}

// New returns a tracker with no upstreams.
func New(tolerances Tolerances) *Tracker {
	return &Tracker{tolerances: tolerances, started: time.Now(), replicas: 1, share: 1, duty: 1}
}

// OnResize has f called now, and whenever the size changes.
func (t *Tracker) OnResize(f func(Size)) { t.change(func() { t.resized = f }) }

// Refresh takes note of a change in an upstream's readiness.
func (t *Tracker) Refresh() { t.change(func() {}) }

func (t *Tracker) change(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
	t.resize()
}

func (t *Tracker) resize() {
	var size Size
	for _, u := range t.upstreams {
		if u.Ready() {
			size.Upstreams++
			size.HeavySeats += u.limit.seats
			size.Work += u.budget.work(t.tolerances.Usual, u.cores)
		} else {
			u.limit.seats, u.budget = 1, budget{} // it comes back cold
		}
	}
	if size.Upstreams == 0 {
		size = Size{Upstreams: 1, HeavySeats: 1, Work: new(budget).work(t.tolerances.Usual, 0)}
	}
	whole := size.HeavySeats
	if size.HeavySeats = t.portion(whole); !t.apart {
		size.Work /= time.Duration(t.replicas)
	}
	t.duty = min(1, float64(whole)*t.share/float64(size.HeavySeats))
	if size != t.size && t.resized != nil {
		t.size = size
		t.resized(size)
	}
}

// Seats returns an upstream's limit on heavy loads.
func (t *Tracker) Seats(upstream string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, u := range t.upstreams {
		if u.Name == upstream {
			return u.limit.seats
		}
	}
	return 0
}

// Calm reports whether no ready upstream is delaying light requests.
func (t *Tracker) Calm() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, u := range t.upstreams {
		if u.Ready() && !u.limit.calm(t.tolerances.Usual) {
			return false
		}
	}
	return true
}

// LightTime returns how long a light read lately took on the slowest upstream.
func (t *Tracker) LightTime() (longest time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, u := range t.upstreams {
		if u.Ready() {
			longest = max(longest, u.limit.typical)
		}
	}
	return longest
}

// Follow counts an upstream, and probes it, until ctx ends.
func (t *Tracker) Follow(ctx context.Context, upstream Upstream) {
	u := &tracked{Upstream: upstream, limit: limit{seats: 1}, woken: make(chan struct{}, 1)}
	t.change(func() { t.upstreams = append(t.upstreams, u) })
	defer t.change(func() { t.upstreams = slices.DeleteFunc(t.upstreams, func(other *tracked) bool { return other == u }) })
	t.keepProbing(ctx, u)
}
