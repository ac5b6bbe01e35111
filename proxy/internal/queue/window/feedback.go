package window

import (
	"context"
	"slices"
	"time"
)

const (
	// An apiserver's window starts at what the smallest one survives, and never closes. With no
	// word on its cores, it may grow to those of the largest machines.
	startWindow, leastWindow, mostWindow = 1.0, 1.0 / 8, 256
	// growth is by how much of itself, or of a core, a window grows with each probe. That regains a
	// halving in a third of a second.
	growth = 1.0 / 16
	// Probes must sample each allowed delay while the window is in use, and otherwise only keep the
	// baseline.
	busyInterval, idleInterval = 25 * time.Millisecond, 5 * time.Second
	probeTimeout               = 2 * time.Second
	// One quick probe may be luck, so what probes or requests have shown holds for a second.
	settleTime = time.Second
	// The quickest probe is remembered for one to two baselineMemory, since a route can get longer.
	baselineMemory = 5 * time.Minute
)

// An Upstream is what a window needs of one apiserver.
type Upstream struct {
	Name  string
	Ready func() bool
	// Cores returns its processors, or zero if unknown.
	Cores func() int
	// Probe makes one small read.
	Probe func(context.Context) error
}

type upstream struct {
	Upstream
	woken chan struct{}

	// The window's mutex guards the rest.
	window float64
	added  time.Duration
	// quickest is of this period of baselineMemory, and the one before.
	quickest    [2]time.Duration
	periodStart time.Time
}

// widest leaves room for Go's collector, which takes a quarter of the cores while it runs. A LIST
// that is in cannot be taken back, so the feedback would come too late for that.
func widest(cores int) float64 { return float64(max(cores-max(cores/4, 1), 1)) }

// inUse returns those that are ready, or else all, since the forwarder then tries any.
func (w *Window) inUse() []*upstream {
	if ready := slices.DeleteFunc(slices.Clone(w.upstreams), func(u *upstream) bool { return !u.Ready() }); len(ready) > 0 {
		return ready
	}
	return w.upstreams
}

func (w *Window) busy() bool { return w.config.Now().UnixNano() < w.busyUntil.Load() }

func (w *Window) noteBusy() {
	now := w.config.Now()
	if w.busyUntil.Swap(now.Add(settleTime).UnixNano()) > now.UnixNano() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, u := range w.upstreams {
		select {
		case u.woken <- struct{}{}:
		default:
		}
	}
}

// Follow counts an upstream, and probes it, until ctx ends.
func (w *Window) Follow(ctx context.Context, followed Upstream) {
	u := &upstream{Upstream: followed, window: startWindow, woken: make(chan struct{}, 1), quickest: [2]time.Duration{probeTimeout, probeTimeout}}
	w.change(func() { w.upstreams = append(w.upstreams, u) })
	defer w.change(func() { w.upstreams = slices.DeleteFunc(w.upstreams, func(other *upstream) bool { return other == u }) })
	for ctx.Err() == nil {
		pause := idleInterval
		if w.probe(ctx, u) {
			pause = busyInterval
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		case <-u.woken:
		}
	}
}

// probe reports whether the next should follow soon.
func (w *Window) probe(ctx context.Context, u *upstream) (soon bool) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	before, start := w.State(), time.Now()
	// An overloaded apiserver is slow to say so, and the window must not wait for that.
	marked := make(chan struct{})
	overdue := time.AfterFunc(min(u.quickest[0], u.quickest[1])+max(before.Tolerance, w.config.AllowedDelay), func() {
		defer close(marked)
		w.change(func() {
			u.window = max(u.window/2, leastWindow)
			w.endCalm(u, start.Add(probeTimeout))
		})
	})
	err := u.Probe(ctx)
	latency, late := time.Since(start), !overdue.Stop()
	if late {
		<-marked
	}
	state := w.State()
	if state.Busy {
		w.noteBusy()
	}
	w.change(func() {
		switch most := widest(u.Cores()); {
		case late:
			w.endCalm(u, time.Now())
		case err != nil: // a quick failure measures nothing, and an apiserver that comes back is cold
			u.window = min(u.window, startWindow)
			return
		case time.Now().After(w.calmAt) && (before.Queued || state.Queued || u.window < startWindow):
			if u.Cores() == 0 {
				most = mostWindow
			}
			u.window = min(u.window+max(u.window, 1)*growth, most)
		}
		u.observe(latency)
		soon = w.busy() || u.window < startWindow
	})
	return soon
}

// endCalm has it last until a while after a late probe has come back, or will have.
func (w *Window) endCalm(u *upstream, back time.Time) {
	if slices.Contains(w.inUse(), u) {
		w.calmAt = back.Add(settleTime)
		w.CountParked(w.calmAt)
	}
}

func (u *upstream) observe(latency time.Duration) {
	if time.Since(u.periodStart) > baselineMemory {
		u.quickest, u.periodStart = [2]time.Duration{latency, u.quickest[0]}, time.Now()
	}
	u.quickest[0] = min(u.quickest[0], latency)
	u.added = latency - min(u.quickest[0], u.quickest[1])
}
