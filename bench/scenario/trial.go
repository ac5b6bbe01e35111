package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

// A disturbance is traffic whose effect the probes measure.
type disturbance struct {
	title string
	// limit is the longest that run can take.
	limit  time.Duration
	run    func()
	status func() string
}

// A trial is the probes on one route, first alone and then beside a disturbance.
type trial struct {
	route     string
	protected bool // by seawall
	// Both begin with the node leases.
	quiet, disturbed  []probeResult
	quietBegan, began time.Time // the baseline, and the disturbance
	usage
	storms stormRecord
}

type probeResult struct {
	name string
	// elected marks the lease of a workload's leader.
	elected bool
	load.Summary
	samples []load.Sample
}

func (l *lab) runTrial(ctx context.Context, via route, set *probeSet, baseline time.Duration, d disturbance) (t trial, err error) {
	t = trial{route: via.name, protected: via.seawall != nil, quietBegan: time.Now()}
	t.quiet = l.probeDuring(ctx, set, disturbance{
		title:  fmt.Sprintf("Probes alone, %s, for %s", via.name, baseline),
		limit:  baseline,
		run:    func() { pause(ctx, baseline) },
		status: func() string { return "no other traffic" },
	})
	var stormsErr error
	t.usage, err = l.usageDuring(ctx, via, func() {
		t.storms, stormsErr = stormsDuring(ctx, via.seawalls(), func() {
			t.began = time.Now()
			t.disturbed = l.probeDuring(ctx, set, d)
		})
	})
	for _, storm := range t.storms.logged {
		l.progress.Step("  seawall named a storm: " + storm.String())
	}
	return t, errors.Join(err, stormsErr)
}

// probeDuring runs the probes for exactly as long as the disturbance lasts.
func (l *lab) probeDuring(ctx context.Context, set *probeSet, d disturbance) []probeResult {
	l.progress.Step(d.title)
	recorders := make([]load.Recorder, len(set.probes))
	over := make(chan struct{})
	work := []func(){func() {
		defer close(over)
		d.run()
	}}
	for i, probe := range set.probes {
		work = append(work, func() { probe.Run(ctx, &recorders[i], d.limit, over) })
	}
	l.progress.During(func() string {
		return d.status() + "; node leases failed: " + report.Failures(recorders[0].Summary())
	}, work...)

	results := make([]probeResult, len(set.probes))
	for i, probe := range set.probes {
		results[i] = probeResult{probe.Name, i >= len(set.probes)-set.leaders, recorders[i].Summary(), recorders[i].Samples()}
	}
	return results
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// leaseSlowdown is the node leases' p99 as a multiple of their undisturbed p99.
func (t trial) leaseSlowdown() float64 {
	return float64(t.disturbed[0].P99) / float64(t.quiet[0].P99)
}

// judge fails if any probe failed through seawall.
func (t trial) judge() error {
	if !t.protected {
		return nil
	}
	var problems []error
	check := func(when string, results []probeResult) {
		for _, r := range results {
			for cause, failures := range r.Failures {
				problems = append(problems, fmt.Errorf("%s, %s: %s failed: %d of %d (%s), first with: %w",
					t.route, when, r.name, failures.Count, r.Sent, cause, failures.First))
			}
		}
	}
	check("with no load", t.quiet)
	check("under load", t.disturbed)
	return errors.Join(problems...)
}

// probed is a result that embeds a trial.
type probed interface{ probes() trial }

func (t trial) probes() trial { return t }

// trialTable has a column for each run. The scenario's own rows go between
// those of the probes and those of the CPU time.
func trialTable[Run probed](runs []Run, ownRows func(row func(label string, figure func(Run) string))) *report.Table {
	headings := make([]string, len(runs))
	for i, run := range runs {
		headings[i] = run.probes().route
	}
	table := report.NewTable(headings...)
	row := func(label string, figure func(trial) string) {
		report.Compare(table, runs, label, func(run Run) string { return figure(run.probes()) })
	}
	for i, probe := range runs[0].probes().disturbed {
		row(probe.name+" failed", func(t trial) string { return report.Failures(t.disturbed[i].Summary) })
	}
	for i, probe := range runs[0].probes().disturbed {
		if probe.elected {
			row(probe.name+" late", func(t trial) string {
				return report.Count(t.disturbed[i].late()) + " of " + report.Count(t.disturbed[i].Sent)
			})
			row(probe.name+", slowest", func(t trial) string { return report.Duration(t.disturbed[i].Max) })
		}
	}
	row("Node lease p99, with no load", func(t trial) string { return report.Duration(t.quiet[0].P99) })
	row("Node lease p99, under load", func(t trial) string { return report.Duration(t.disturbed[0].P99) })
	row("Node lease p99, ratio", func(t trial) string { return fmt.Sprintf("%.1fx", t.leaseSlowdown()) })
	ownRows(func(label string, figure func(Run) string) { report.Compare(table, runs, label, figure) })
	row("CPU time of the apiserver", func(t trial) string { return t.formatCores(t.apiserverCPU) })
	row("CPU time of etcd", func(t trial) string { return t.formatCores(t.etcdCPU) })
	row("CPU time of seawall", func(t trial) string { return t.formatCores(t.seawallCPU) })
	row("CPU time of the load generator", func(t trial) string { return t.formatCores(t.generatorCPU) })
	return table
}

func judgeTrials[Run probed](runs []Run) error {
	var problems []error
	for _, run := range runs {
		problems = append(problems, run.probes().judge())
	}
	return errors.Join(problems...)
}

func (l *lab) showFailedProbes(t trial) {
	for _, probe := range slices.Concat(t.quiet, t.disturbed) {
		l.showFailures("of "+probe.name, probe.Summary)
	}
}
