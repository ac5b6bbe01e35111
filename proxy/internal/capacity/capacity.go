// Package capacity finds how many heavy loads each upstream can take at once.
//
// It starts from one, which the smallest apiserver survives. While loads use
// every seat it times a light read, doubles the limit for as long as that read
// is not delayed, and cuts it by a third when it is. The read is seawall's own,
// so no caller's slow webhook or large object can steer the limit.
package capacity

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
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
	mu        sync.Mutex
	upstreams []*tracked
	resized   func(seats int)
	total     int
}

type tracked struct {
	Upstream
	limit    limit
	inFlight int
	woken    chan struct{}
}

// New returns a tracker that lets light requests be delayed by tolerance.
func New(upstreams []Upstream, tolerance time.Duration, registry prometheus.Registerer) *Tracker {
	t := &Tracker{}
	for _, upstream := range upstreams {
		u := &tracked{Upstream: upstream, limit: newLimit(tolerance), woken: make(chan struct{}, 1)}
		t.upstreams = append(t.upstreams, u)
		gauge := func(name, help string, value func() float64) {
			promauto.With(registry).NewGaugeFunc(
				prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"upstream": u.Name}},
				func() float64 { t.mu.Lock(); defer t.mu.Unlock(); return value() })
		}
		gauge("seawall_upstream_heavy_limit_seats", "Heavy loads that an apiserver is given at once.",
			func() float64 { return float64(u.limit.seats) })
		gauge("seawall_upstream_added_delay_seconds", "How much longer than at best a light read takes.",
			func() float64 { return (u.limit.typical - u.limit.baseline()).Seconds() })
	}
	return t
}

// OnResize has f called with the sum of the ready upstreams' limits, now and
// whenever it changes.
func (t *Tracker) OnResize(f func(seats int)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resized = f
	t.resize()
}

func (t *Tracker) resize() {
	total := 0
	for _, u := range t.upstreams {
		if u.Ready() {
			total += u.limit.seats
		}
	}
	if total = max(total, 1); total != t.total && t.resized != nil {
		t.total = total
		t.resized(total)
	}
}

// Place counts a load against the upstream with the most room, until done is
// called. Calling done again does nothing.
func (t *Tracker) Place() (upstream string, done func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resize()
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

// Run probes the upstreams until ctx ends.
func (t *Tracker) Run(ctx context.Context) {
	var probes sync.WaitGroup
	for _, u := range t.upstreams {
		probes.Go(func() {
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
		})
	}
	probes.Wait()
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
		u.limit.observe(latency, inFlight, cores)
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
