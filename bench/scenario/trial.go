package scenario

import (
	"context"
	"errors"
	"slices"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

// A disturbance is traffic whose effect the probes measure.
type disturbance struct {
	name, description string
	// agents says which ones send it, in a lab that was seeded for storms.
	agents credentials
	// The probes run for at least duration, and its last requests may take overrun longer.
	duration, overrun time.Duration
	// send records its requests in the stage's trial.
	send func(context.Context, *stage)
	// prepare runs before the baseline, and finish after the measurement. Either may be nil.
	prepare, finish func(context.Context, *stage) error
}

// A stage is the clients of one trial, connected by its route.
type stage struct {
	*trial
	lab              *lab
	via              *route
	kubelets, agents load.Fleet
	// probes begins with the node leases, and ends with those of so many workloads' leaders.
	probes  []load.Probe
	leaders int
}

// A trial is the probes on one route, first alone and then beside a disturbance.
type trial struct {
	route     string
	protected bool // by seawall
	// Both begin with the node leases.
	quiet, disturbed []probeResult
	began            time.Time // the disturbance
	usage
	storms stormRecord

	// requests are the disturbance's own. Only some kinds fill in the fields after them.
	requests       load.Recorder
	downloads      downloads
	events         int64
	mostLists      int
	exporterErrors int
}

type probeResult struct {
	name string
	// elected marks the lease of a workload's leader.
	elected bool
	load.Summary
	samples []load.Sample
}

// trials returns those of each plan.
func (l *lab) trials(ctx context.Context, d disturbance, rounds int, plans ...routePlan) ([][]*trial, error) {
	return inRounds(ctx, l, plans, rounds, func(via *route) (*trial, error) { return l.runTrial(ctx, via, d) })
}

func (l *lab) runTrial(ctx context.Context, via *route, d disturbance) (*trial, error) {
	t := &trial{route: via.name, protected: len(via.seawalls) > 0}
	s, limit := &stage{trial: t, lab: l, via: via}, d.duration+d.overrun
	err := s.connectProbes(ctx, l.Baseline+limit)
	if err == nil && l.agents != nil {
		err = s.connectAgents(ctx, l.agents[d.agents])
	}
	if err == nil && d.prepare != nil {
		err = d.prepare(ctx, s)
	}
	if err != nil {
		return nil, err
	}

	l.step("Probes alone, %s, for %s", via.name, l.Baseline)
	t.quiet = s.probeDuring(ctx, l.Baseline, func() { pause(ctx, l.Baseline) })

	l.step("%s, %s: %s", d.name, via.name, d.description)
	var stormsErr error
	t.usage, err = l.usageDuring(ctx, via.seawalls, func() {
		t.storms, stormsErr = stormsDuring(ctx, via.seawalls, func() {
			t.began = time.Now()
			t.disturbed = s.probeDuring(ctx, limit, func() {
				d.send(ctx, s)
				pause(ctx, time.Until(t.began.Add(d.duration)))
			})
		})
	})
	if d.finish != nil {
		err = errors.Join(err, d.finish(ctx, s))
	}
	l.showTrial(t)
	return t, errors.Join(err, stormsErr)
}

// probeDuring runs the probes for exactly as long as the traffic lasts, which is at most limit.
func (s *stage) probeDuring(ctx context.Context, limit time.Duration, traffic func()) []probeResult {
	recorders := make([]load.Recorder, len(s.probes))
	over := make(chan struct{})
	work := []func(){func() {
		defer close(over)
		traffic()
	}}
	for i, probe := range s.probes {
		work = append(work, func() { probe.Run(ctx, &recorders[i], limit, over) })
	}
	s.lab.Progress.During(func() string {
		return "served: " + report.Count(s.requests.Summary().Served()) + "; node leases failed: " + report.Failures(recorders[0].Summary())
	}, work...)

	results := make([]probeResult, len(s.probes))
	for i, probe := range s.probes {
		results[i] = probeResult{probe.Name, i >= len(s.probes)-s.leaders, recorders[i].Summary(), recorders[i].Samples()}
	}
	return results
}

// showTrial prints what the figures only count.
func (l *lab) showTrial(t *trial) {
	for _, storm := range t.storms.logged {
		l.step("  seawall named a storm: %s", storm)
	}
	l.showFailures("request", t.requests.Summary())
	if t.protected {
		for _, probe := range slices.Concat(t.quiet, t.disturbed) {
			l.showFailures("of "+probe.name, probe.Summary)
		}
	}
}
