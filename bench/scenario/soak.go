package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

const (
	sampleInterval = 500 * time.Millisecond
	// levelWithin is the part of the limit by which the peak of the last third may
	// exceed those before it.
	levelWithin = 10
)

// Soak presses on seawall's memory limit with clients that come and go, bad tokens
// and readers that stall, while the nodes renew their leases.
type Soak struct {
	Setup
	LimitMiB int
	Rate     int // new connections a second, of each of the three kinds
	Duration time.Duration
	Seed     uint64
	// Brief suits a test. It does not wait for idle upstream connections to close, or
	// judge resident memory, which the race detector multiplies.
	Brief bool
}

type soakRun struct {
	before, after footprint
	thirds        [3]footprint // the peaks
	peakResident  int64
	leases        load.Summary
	settledAfter  time.Duration // zero for never
}

// Measure wants seawall to shed, stay level and under its limit, pass every lease,
// and afterwards hold no more than before.
func (s Soak) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	return s.measure(ctx, r, func(ctx context.Context, l *lab) ([]report.Section, error) {
		c, err := l.seedCrowd(ctx)
		if err != nil {
			return nil, err
		}
		plan := seawallPlanWith(fmt.Sprintf("--memory-limit=%dMi", s.LimitMiB))
		run, err := onRoute(ctx, l, plan, func(via *route) (soakRun, error) { return s.soak(ctx, l, via.seawalls[0], c) })
		if err != nil {
			return nil, err
		}
		return []report.Section{
			{Title: "What seawall held", Method: "Its metrics are read twice a second.", Table: run.heldTable()},
			{
				Title: "Soak",
				Method: fmt.Sprintf("For %g s, %s, each second brings %[3]d users never seen before, %[3]d bad tokens, and %[3]d readers that open %[4]d watches and stall. "+
					"If nothing is shed, the load was too light for this limit; raise `--rate`.", s.Duration.Seconds(), plan.name, s.Rate, watchesPerStaller),
				Table: report.TableOf(append(s.figures(run), c.figures()...)...),
			},
		}, nil
	})
}

func (s Soak) soak(ctx context.Context, l *lab, seawall *controlplane.Seawall, c *crowd) (r soakRun, err error) {
	pause(ctx, time.Second) // for its own watches and probes to begin
	if r.before, err = footprintOf(ctx, seawall); err != nil {
		return r, err
	}
	if err := s.press(ctx, l, seawall, c, &r); err != nil {
		return r, err
	}
	l.Progress.Step("Waiting for goroutines and connections to return to their baseline")
	start := time.Now()
	if leak := await(ctx, func() (err error) {
		if r.after, err = footprintOf(ctx, seawall); err != nil {
			return err
		}
		return r.after.backTo(r.before, s.Brief)
	}); leak != nil {
		l.step("  %v", leak)
	} else {
		r.settledAfter = time.Since(start)
	}
	r.peakResident = peakOf(r.thirds[:]...).resident
	if exact, err := seawall.PeakMemory(); err == nil { // elsewhere the samples must do
		r.peakResident = max(r.peakResident, exact)
	}
	l.showFailures("lease", r.leases)
	l.showFailures("churning client", c.churners.Summary())
	l.showFailures("stalled watch", c.stallers.Summary())
	return r, ctx.Err()
}

func (s Soak) press(ctx context.Context, l *lab, seawall *controlplane.Seawall, c *crowd, r *soakRun) error {
	heartbeats, err := load.StartHeartbeatsApart(ctx, seawall.Endpoint, l.cluster.Nodes, l.cluster.Kubelets)
	if err != nil {
		return err
	}
	l.step("%d churning clients, bad tokens and stalled readers a second, for %s (seed %d)", s.Rate, s.Duration, s.Seed)
	var latest atomic.Pointer[footprint]
	latest.Store(&r.before)
	sample := func() {
		for start := time.Now(); err == nil; pause(ctx, sampleInterval) {
			third := int(3 * time.Since(start) / s.Duration)
			if third >= len(r.thirds) {
				return
			}
			var now footprint
			now, err = footprintOf(ctx, seawall)
			r.thirds[third] = peakOf(r.thirds[third], now)
			latest.Store(&now)
		}
	}
	var leasesErr error
	r.leases, leasesErr = heartbeats.During(func() {
		l.Progress.During(func() string { return latest.Load().String() }, sample, func() { c.run(ctx, seawall.Endpoint, s.Rate, s.Duration, s.Seed) })
	})
	return errors.Join(err, leasesErr, heartbeats.Close())
}

func (r soakRun) heldTable() *report.Table {
	table := report.NewTable("before", "first third, peak", "second", "last", "after")
	moments := []footprint{r.before, r.thirds[0], r.thirds[1], r.thirds[2], r.after}
	row := func(label string, cell func(footprint) string) { report.Compare(table, moments, label, cell) }
	row("Resident memory", func(f footprint) string { return mebibytes(f.resident) })
	row("Live memory", func(f footprint) string { return mebibytes(f.live) })
	row("Shedding stage", func(f footprint) string { return report.Count(f.stage) })
	row("Goroutines", func(f footprint) string { return report.Count(f.goroutines) })
	row("Client connections", func(f footprint) string { return report.Count(f.clients) })
	row("Upstream connections", func(f footprint) string { return report.Count(f.upstreams) })
	return table
}

func (s Soak) figures(r soakRun) []report.Figure {
	limit := int64(s.LimitMiB) << 20
	resident := report.AtMost(limit)
	if s.Brief {
		resident = report.NoTarget
	}
	earlier, last := peakOf(r.thirds[:2]...).live, r.thirds[2].live
	return []report.Figure{
		report.Alone("Requests shed for memory", report.Plain, r.after.shed, report.AtLeast(1)),
		report.Alone("Peak resident memory", report.Mebibytes, r.peakResident, resident),
		report.Alone("Peak live memory", report.Mebibytes, max(earlier, last), report.AtMost(limit)),
		report.Alone("Its rise in the last third", report.Mebibytes, max(0, last-earlier), report.AtMost(limit/levelWithin)),
		report.Alone("Back at the baseline after", report.Seconds, cmp.Or(float64(r.settledAfter), report.Never), report.AtMost(longestWait)),
		report.Alone("Node leases failed, of "+report.Count(r.leases.Sent), report.Plain, r.leases.Failed, report.NoneEver),
		report.Alone("Node lease p99", report.Milliseconds, r.leases.P99, report.NoTarget),
	}
}
