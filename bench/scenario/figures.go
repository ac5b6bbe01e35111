package scenario

import (
	"cmp"
	"context"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

// A quantity is something that is read from each trial.
type quantity struct {
	name string
	unit report.Unit
	of   func(*trial) float64
}

// The failures include those before the load, and the probes include the node leases.
var (
	leasesFailed     = quantity{"Node leases failed", report.Plain, func(t *trial) float64 { return float64(t.quiet[0].Failed + t.disturbed[0].Failed) }}
	probesFailed     = quantity{"Probes failed", report.Plain, func(t *trial) float64 { return float64(total(t.quiet).Failed + total(t.disturbed).Failed) }}
	quietLeaseP99    = quantity{"Node lease p99, before the storm", report.Milliseconds, func(t *trial) float64 { return float64(t.quiet[0].P99) }}
	leaseP99         = quantity{"Node lease p99", report.Milliseconds, func(t *trial) float64 { return float64(t.disturbed[0].P99) }}
	leaseSlowdown    = quantity{"Node lease p99, against idle", report.Times, func(t *trial) float64 { return leaseP99.of(t) / quietLeaseP99.of(t) }}
	generatorCores   = quantity{"Cores that the load generator used", report.Plain, func(t *trial) float64 { return t.cores(t.generatorCPU) }}
	stormsNamed      = quantity{"Storms named", report.Plain, func(t *trial) float64 { return float64(t.storms.started) }}
	namedAfter       = quantity{"Named after", report.Seconds, func(t *trial) float64 { return cmp.Or(float64(t.storms.namedAfter), report.Never) }}
	mostListsRunning = quantity{"Most LISTs running at the apiserver", report.Plain, func(t *trial) float64 { return float64(t.mostLists) }}
)

// The targets of every storm.
var (
	littleSlowdown = report.AtMost(5)
	namedInTime    = report.AtMost(15 * time.Second)
)

func served(name string) quantity {
	return quantity{name, report.Plain, func(t *trial) float64 { return float64(t.requests.Summary().Served()) }}
}

// servedOfOffered takes the number offered from one trial.
func servedOfOffered(what string, t *trial) quantity {
	return served(what + " served, of " + report.Count(t.requests.Summary().Sent))
}

// leadersLate has a quantity for each leader that t probed.
func leadersLate(t *trial) (all []quantity) {
	for i, probe := range t.disturbed {
		if probe.elected {
			all = append(all, quantity{probe.name + " late", report.Plain, func(t *trial) float64 { return float64(t.disturbed[i].late()) }})
		}
	}
	return all
}

// late counts the renewals that failed, or were not done when the next was due.
func (r probeResult) late() (count int) {
	for _, sample := range r.samples {
		if sample.Failed || sample.Latency > leaderInterval {
			count++
		}
	}
	return count
}

// total only counts.
func total(probes []probeResult) (sum load.Summary) {
	for _, probe := range probes {
		sum.Sent, sum.Failed = sum.Sent+probe.Sent, sum.Failed+probe.Failed
	}
	return sum
}

// A comparison is the trials of one load through seawall, and on the route of its peer.
type comparison struct {
	ours, theirs []*trial
	peer         string
}

// againstDirect repeats a disturbance through seawall and directly.
func (l *lab) againstDirect(ctx context.Context, d disturbance) (comparison, error) {
	runs, err := l.trials(ctx, d, l.Rounds, seawallPlan, stockPlan)
	if err != nil {
		return comparison{}, err
	}
	return comparison{runs[0], runs[1], stockPlan.name}, nil
}

func (c comparison) figure(q quantity, target report.Target) report.Figure {
	return report.Against(q.name, q.unit, report.SamplesOf(c.ours, q.of), report.SamplesOf(c.theirs, q.of), c.peer, target)
}

// alone is for what only seawall does, such as naming a storm.
func (c comparison) alone(q quantity, target report.Target) report.Figure {
	return comparison{ours: c.ours}.figure(q, target)
}

func (c comparison) noLeaderLate() (figures []report.Figure) {
	for _, late := range leadersLate(c.ours[0]) {
		figures = append(figures, c.figure(late, report.NoneEver))
	}
	return figures
}

// servedBeside is empty unless an earlier seawall has run.
func (c comparison) servedBeside(earlier []*trial) []report.Figure {
	if len(earlier) == 0 {
		return nil
	}
	return []report.Figure{comparison{c.ours, earlier, "earlier"}.figure(served("Served, against an earlier seawall"), report.Yields(0.8))}
}

// pair is a figure of one run through seawall and one direct run.
func pair[N report.Number](measure string, u report.Unit, ours, direct N, target report.Target) report.Figure {
	return report.Against(measure, u, report.Once(ours), report.Once(direct), stockPlan.name, target)
}
