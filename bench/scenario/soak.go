package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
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

type soakResult struct {
	usage
	before, after footprint
	thirds        [3]footprint // the peaks
	peakResident  int64
	settledAfter  time.Duration
	leases        load.Summary
}

// Run fails unless seawall sheds, stays level and under its limit, passes every
// lease, and afterwards holds no more than before.
func (s Soak) Run(ctx context.Context, out io.Writer) error {
	return s.inLab(ctx, out, "", func(l *lab) error {
		c, err := l.seedCrowd(ctx)
		if err != nil {
			return err
		}
		if l.seawall, err = l.freshSeawall(ctx, fmt.Sprintf("--memory-limit=%dMi", s.LimitMiB)); err != nil {
			return err
		}
		var r soakResult
		pause(ctx, time.Second) // for its own watches and probes to begin
		if r.before, err = footprintOf(ctx, l.seawall); err != nil {
			return err
		}
		if err := s.press(ctx, l, c, &r); err != nil {
			return err
		}
		l.progress.Step("Waiting for goroutines and connections to return to their baseline")
		var leak error
		r.settledAfter, leak = await(ctx, func() (err error) {
			if r.after, err = footprintOf(ctx, l.seawall); err != nil {
				return err
			}
			return r.after.backTo(r.before, s.Brief)
		})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		r.peakResident = peakOf(r.thirds[:]).resident
		if exact, err := l.seawall.PeakMemory(); err == nil { // elsewhere the samples must do
			r.peakResident = max(r.peakResident, exact)
		}
		l.showFailures("lease", r.leases)
		l.showFailures("churning client", c.churners.Summary())
		l.showFailures("stalled watch", c.stallers.Summary())
		s.print(out, r, c)
		return errors.Join(leak, c.judge(), s.judge(r))
	})
}

func (s Soak) press(ctx context.Context, l *lab, c *crowd, r *soakResult) error {
	heartbeats, err := load.StartHeartbeatsApart(ctx, l.seawall.Endpoint, l.cluster.Nodes, l.cluster.Kubelets)
	if err != nil {
		return err
	}
	l.progress.Step(fmt.Sprintf("%d churning clients, bad tokens and stalled readers a second, for %s (seed %d)", s.Rate, s.Duration, s.Seed))
	sample := func() {
		for start := time.Now(); err == nil; pause(ctx, sampleInterval) {
			third := int(3 * time.Since(start) / s.Duration)
			if third >= len(r.thirds) {
				return
			}
			var now footprint
			now, err = footprintOf(ctx, l.seawall)
			r.thirds[third] = peakOf([]footprint{r.thirds[third], now})
		}
	}
	status := func() string {
		now, err := footprintOf(ctx, l.seawall)
		if err != nil {
			return err.Error()
		}
		return now.String()
	}
	var leasesErr, usageErr error
	r.leases, leasesErr = heartbeats.During(func() {
		r.usage, usageErr = l.usageDuring(ctx, l.seawallRoute(), func() {
			l.progress.During(status, sample, func() { c.run(ctx, l.seawall.Endpoint, s.Rate, s.Duration, s.Seed) })
		})
	})
	return errors.Join(err, leasesErr, usageErr, heartbeats.Close())
}

func (s Soak) limit() int64 { return int64(s.LimitMiB) << 20 }

func (s Soak) print(out io.Writer, r soakResult, c *crowd) {
	held := report.NewTable("before", "first third, peak", "second", "last", "after")
	moments := []footprint{r.before, r.thirds[0], r.thirds[1], r.thirds[2], r.after}
	row := func(label string, figure func(footprint) string) { report.Compare(held, moments, label, figure) }
	row("Resident memory", func(f footprint) string { return report.Mebibytes(f.resident) })
	row("Live memory", func(f footprint) string { return report.Mebibytes(f.live) })
	row("Shedding stage", func(f footprint) string { return report.Count(f.stage) })
	row("Goroutines", func(f footprint) string { return report.Count(f.goroutines) })
	row("Client connections", func(f footprint) string { return report.Count(f.clients) })
	row("Upstream connections", func(f footprint) string { return report.Count(f.upstreams) })
	held.Print(out)

	totals := report.NewTable(throughSeawall)
	totals.Row("Peak resident memory", report.Mebibytes(r.peakResident)+" of "+report.Mebibytes(s.limit()))
	totals.Row("Requests shed for memory", report.Count(r.after.shed))
	totals.Row("Node leases failed", report.Failures(r.leases))
	totals.Row("Node lease latency, p50 / p99", report.Latency(r.leases))
	totals.Row("Churning clients refused", report.Failures(c.churners.Summary()))
	totals.Row("Bad tokens refused", report.Failures(c.badTokens.Summary()))
	totals.Row("Stalled watches refused", report.Failures(c.stallers.Summary()))
	totals.Row("Back at the baseline after", report.Duration(r.settledAfter))
	totals.Row("CPU time of the apiserver", formatCPU(r.apiserverCPU))
	totals.Row("CPU time of seawall", formatCPU(r.seawallCPU))
	totals.Print(out)
}

func (s Soak) judge(r soakResult) error {
	var problems []error
	if r.after.shed == 0 {
		problems = append(problems, errors.New("seawall shed nothing, so the load was too light for this limit; raise --rate"))
	}
	if !s.Brief && r.peakResident > s.limit() {
		problems = append(problems, fmt.Errorf("resident memory reached %s, over the limit", report.Mebibytes(r.peakResident)))
	}
	earlier, last := peakOf(r.thirds[:2]).live, r.thirds[2].live
	if last > earlier+s.limit()/levelWithin || max(earlier, last) > s.limit() {
		problems = append(problems, fmt.Errorf("live memory did not level off under the limit: it peaked at %s, and in the last third at %s",
			report.Mebibytes(earlier), report.Mebibytes(last)))
	}
	if r.leases.Failed > 0 {
		problems = append(problems, fmt.Errorf("node leases failed: %s", report.Failures(r.leases)))
	}
	return errors.Join(problems...)
}
