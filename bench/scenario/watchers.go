package scenario

import (
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/bench/load"
)

// watchBackoff spreads the first watches, and follows a refused or broken one.
const watchBackoff = time.Second

// watchers are agents that each watch all pods, and note the changes that they are sent.
type watchers struct {
	// stop returns once all have ended.
	stop func()

	openings                load.Recorder
	logs                    []watchLog
	received, ended, broken atomic.Int64
}

type watchLog struct {
	mu       sync.Mutex
	arrivals []arrival
}

type arrival struct {
	stamp load.Stamp
	delay time.Duration
}

func startWatchers(ctx context.Context, agents load.Fleet, version string) *watchers {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	w := &watchers{logs: make([]watchLog, len(agents)), stop: func() {
		cancel()
		running.Wait()
	}}
	running.Go(func() {
		load.Schedule{Clients: len(agents), Every: watchBackoff, For: watchBackoff}.Run(ctx, func(turn load.Turn) {
			w.keepWatching(ctx, agents[turn.Client], &w.logs[turn.Client], version)
		})
	})
	return w
}

// keepWatching resumes at once after a clean end, as an informer does.
func (w *watchers) keepWatching(ctx context.Context, agent *load.Client, log *watchLog, version string) {
	for ctx.Err() == nil {
		var events io.ReadCloser
		// The watch must outlive the measurement of its opening, and so its context.
		if !w.openings.Measure(ctx, time.Now(), func(context.Context) (err error) {
			events, err = agent.OpenWatch(ctx, allPodsPath, version)
			return err
		}) {
			pause(ctx, watchBackoff)
			continue
		}
		from := version
		err := load.ReadEvents(events, func(event load.Event) {
			if version = event.Version; event.Stamp != 0 {
				log.add(arrival{event.Stamp, time.Since(event.Stamp.Due())})
				w.received.Add(1)
			}
		})
		events.Close()
		switch {
		case ctx.Err() != nil:
		case err != nil:
			w.broken.Add(1)
		default:
			w.ended.Add(1)
		}
		if err != nil || version == from {
			pause(ctx, watchBackoff)
		}
	}
}

func (l *watchLog) add(a arrival) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.arrivals = append(l.arrivals, a)
}

func (l *watchLog) all() []arrival {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.arrivals)
}

// deliveries compares each watcher's events with the changes that were served.
type deliveries struct {
	// Each change is due to every watcher.
	Due, Lost, Duplicated int
	// Wronged counts the watchers that lost an event or got one twice.
	Wronged int
	// The delays count from when a change was due, and so include its write.
	DelayP50, DelayP99 time.Duration
	// Ended counts the watches that the server ended cleanly, and Broken the others that it ended.
	Ended, Broken int
}

func (w *watchers) deliveries(served []load.Stamp) deliveries {
	d := deliveries{Due: len(served) * len(w.logs), Ended: int(w.ended.Load()), Broken: int(w.broken.Load())}
	var delays []time.Duration
	for i := range w.logs {
		seen, faults := make(map[load.Stamp]bool, len(served)), d.Lost+d.Duplicated
		for _, a := range w.logs[i].all() {
			if seen[a.stamp] {
				d.Duplicated++
				continue
			}
			seen[a.stamp], delays = true, append(delays, a.delay)
		}
		for _, stamp := range served {
			if !seen[stamp] {
				d.Lost++
			}
		}
		if d.Lost+d.Duplicated > faults {
			d.Wronged++
		}
	}
	d.DelayP50, d.DelayP99 = load.Percentiles(delays)
	return d
}

// haveAll counts before it compares, which would otherwise take CPU from late events.
func (w *watchers) haveAll(served []load.Stamp) bool {
	return int(w.received.Load()) >= len(served)*len(w.logs) && w.deliveries(served).Lost == 0
}
