// Package capacity finds how many heavy loads each upstream can take at once.
//
// It starts from one, which the smallest apiserver survives. While loads use
// every seat it times a light read, doubles the limit for as long as that read
// is not delayed, and cuts it by a third when it is. The read is seawall's own,
// so no caller's slow webhook or large object can steer the limit.
package capacity

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const (
	searchInterval = 25 * time.Millisecond  // while the limit may move
	busyInterval   = 250 * time.Millisecond // while it cannot
	idleInterval   = 5 * time.Second
	probeTimeout   = 2 * time.Second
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

// A Tracker holds every upstream's limit, and places loads within them.
type Tracker struct {
	tolerance time.Duration

	mu        sync.Mutex
	upstreams []*tracked
	resized   func(Size)
	size      Size
	// share is this replica's part of the limits, and duty the part of the time for
	// which its seats may be busy.
	demand, share, duty float64
}

// A Size sums up the upstreams that are ready. Neither number is ever zero.
type Size struct{ Upstreams, HeavySeats int }

type tracked struct {
	Upstream
	limit    limit
	inFlight int
	woken    chan struct{}
}

// New returns a tracker that lets light requests be delayed by tolerance.
func New(tolerance time.Duration) *Tracker { return &Tracker{tolerance: tolerance, share: 1, duty: 1} }

// Collector exports the limits of every tracker's upstreams.
func Collector(trackers iter.Seq[*Tracker]) prometheus.Collector {
	seats := prometheus.NewDesc("seawall_upstream_heavy_limit_seats", "Heavy loads that an apiserver is given at once.", []string{"upstream"}, nil)
	delay := prometheus.NewDesc("seawall_upstream_added_delay_seconds", "How much longer than at best a light read takes.", []string{"upstream"}, nil)
	return prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		samples := map[string][2]float64{} // one that moves between groups is briefly in both
		for t := range trackers {
			t.mu.Lock()
			for _, u := range t.upstreams {
				samples[u.Name] = [2]float64{float64(u.limit.seats), (u.limit.typical - u.limit.baseline()).Seconds()}
			}
			t.mu.Unlock()
		}
		for name, values := range samples {
			out <- prometheus.MustNewConstMetric(seats, prometheus.GaugeValue, values[0], name)
			out <- prometheus.MustNewConstMetric(delay, prometheus.GaugeValue, values[1], name)
		}
	})
}

// OnResize has f called now, and whenever the size changes.
func (t *Tracker) OnResize(f func(Size)) { t.change(func() { t.resized = f }) }

// Refresh takes note of a change in an upstream's readiness.
func (t *Tracker) Refresh() { t.change(func() {}) }

func (t *Tracker) resize() {
	var size Size
	for _, u := range t.upstreams {
		if u.Ready() {
			size.Upstreams++
			size.HeavySeats += u.limit.seats
		} else {
			u.limit.seats = 1 // it comes back cold
		}
	}
	whole := max(size.HeavySeats, 1)
	size = Size{max(size.Upstreams, 1), t.portion(whole)}
	t.duty = min(1, float64(whole)*t.share/float64(size.HeavySeats))
	if size != t.size && t.resized != nil {
		t.size = size
		t.resized(size)
	}
}

// Place counts a load against the upstream with the most room, until done is
// called. Calling done again does nothing.
func (t *Tracker) Place() (upstream string, done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resize()
	if len(t.upstreams) == 0 {
		return "", func() {}
	}
	t.upstreams = append(t.upstreams[1:], t.upstreams[0]) // equals take turns
	best := t.upstreams[0]
	for _, u := range t.upstreams[1:] {
		if u.Ready() && !best.Ready() || u.Ready() == best.Ready() && u.inFlight*best.limit.seats < best.inFlight*u.limit.seats {
			best = u
		}
	}
	best.inFlight++
	select {
	case best.woken <- struct{}{}:
	default:
	}
	return best.Name, sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		best.inFlight--
	})
}

// Seats returns an upstream's limit.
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
		if u.Ready() && !u.limit.calm() {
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
	u := &tracked{Upstream: upstream, limit: newLimit(t.tolerance), woken: make(chan struct{}, 1)}
	t.change(func() { t.upstreams = append(t.upstreams, u) })
	defer t.change(func() { t.upstreams = slices.DeleteFunc(t.upstreams, func(other *tracked) bool { return other == u }) })
	for ctx.Err() == nil {
		pause := t.probe(ctx, u)
		var woken chan struct{}
		if pause == idleInterval {
			woken = u.woken
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		case <-woken:
			time.Sleep(searchInterval) // a load that is over by then needs no watching
		}
	}
}

func (t *Tracker) change(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
	t.resize()
}

func (t *Tracker) probe(ctx context.Context, u *tracked) (pause time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	t.mu.Lock()
	before := u.inFlight
	t.mu.Unlock()
	start := time.Now()
	err := u.Probe(ctx)
	latency, cores := time.Since(start), u.Cores()

	t.mu.Lock()
	defer t.mu.Unlock()
	inFlight := max(before, u.inFlight) // a seat is briefly empty between two loads
	// A quick failure measures nothing, and must not open the limit.
	measured := err == nil || latency >= probeTimeout
	if measured {
		// The other replicas are taken to use their shares as fully.
		u.limit.observe(latency, inFlight*u.limit.seats/t.portion(u.limit.seats), cores)
	}
	t.resize()
	switch {
	case inFlight == 0:
		return idleInterval
	case !measured, u.limit.ceiling(cores) == 1:
		return busyInterval
	default:
		return searchInterval
	}
}
