package scenario

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

// ListStorm has an agent on every node list all pods again and again, beside
// the probes. A LIST fails when its agent's next turn is due, but no sooner than
// a probe would.
type ListStorm struct {
	Setup
	Replicas           int
	Interval, Duration time.Duration
	Variants, Routes   []string
	// Brief keeps the table to what a newcomer needs.
	Brief bool
}

// downloads counts what lies behind a storm's LISTs.
type downloads struct {
	attempts atomic.Int64
	// These are of the LISTs served. inTime leaves out those that outlasted the storm's duration.
	inTime, mirrored, bytes atomic.Int64
}

func (s ListStorm) storm(v variant) disturbance {
	timeout := max(s.Interval, load.Timeout)
	schedule := load.Schedule{Clients: s.Nodes, Every: s.Interval, For: s.Duration, Synchronized: v.synchronized}
	return disturbance{
		name:        "LIST storm (" + v.name + ")",
		description: fmt.Sprintf("%s agents each list %s every %s, for %s", report.Count(s.Nodes), v.subject(), s.Interval, s.Duration),
		agents:      v.credentials, duration: s.Duration, overrun: timeout,
		send: func(ctx context.Context, st *stage) {
			schedule.Measure(ctx, &st.requests, timeout, func(ctx context.Context, turn load.Turn) error {
				got, err := st.agents[turn.Client].List(ctx, v.listOf(turn.Client, st.lab.cluster.Nodes[turn.Client]))
				if st.downloads.attempts.Add(int64(got.Attempts)); err != nil {
					return err
				}
				st.downloads.bytes.Add(got.Bytes)
				if got.Mirrored {
					st.downloads.mirrored.Add(1)
				}
				if time.Since(st.began) < s.Duration {
					st.downloads.inTime.Add(1)
				}
				return nil
			})
		},
	}
}

// Measure sends each variant once on each route. Its one target is that no probe fails through seawall.
func (s ListStorm) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	return s.measure(ctx, r, func(ctx context.Context, l *lab) (sections []report.Section, _ error) {
		chosen := variantsNamed(variants, s.Variants)
		if err := l.seedStorm(ctx, chosen...); err != nil {
			return nil, err
		}
		for _, v := range chosen {
			runs, err := s.onEachRoute(ctx, l, v)
			if err != nil {
				return sections, err
			}
			if len(runs) > 0 {
				storm := s.storm(v)
				sections = append(sections, report.Section{Title: storm.name, Method: storm.description + ".", Table: s.table(runs)})
			}
		}
		return sections, nil
	})
}

// onEachRoute returns the trials in the order of the routes. The stock route is
// the first of those but runs last, because the apiserver takes longest to recover from it.
func (s ListStorm) onEachRoute(ctx context.Context, l *lab, v variant) ([]*trial, error) {
	var protected, stock []routePlan
	for _, plan := range plansOf(s.Routes) {
		switch {
		case plan.name == stockPlan.name:
			stock = append(stock, plan)
		case plan.tuning != nil && v.credentials == mastersCertificate:
			// No FlowSchema can match system:masters before the one that exempts it.
			l.step("Skipping %s, which cannot reach system:masters", plan.name)
		default:
			protected = append(protected, plan.withReplicas(s.Replicas))
		}
	}
	runs, err := l.trials(ctx, s.storm(v), 1, slices.Concat(protected, stock)...)
	if err != nil {
		return nil, err
	}
	return slices.Concat(slices.Concat(runs[len(protected):]...), slices.Concat(runs[:len(protected)]...)), nil
}

// table has a column for each route.
func (s ListStorm) table(runs []*trial) *report.Table {
	table := new(report.Table)
	row := func(label string, cell func(*trial) string) { report.Compare(table, runs, label, cell) }
	row("", func(t *trial) string { return t.route })
	for _, t := range runs {
		if t.protected && probesFailed.of(t) > 0 {
			table.Missed = append(table.Missed, probesFailed.name+" "+t.route)
		}
	}
	served := func(t *trial) string { return report.Share(t.requests.Summary().Served(), t.requests.Summary().Sent) }
	if s.Brief {
		row("The storm's LISTs served", served)
		row("Node leases failed", func(t *trial) string {
			return report.Share(t.disturbed[0].Sent-t.disturbed[0].Served(), t.disturbed[0].Sent)
		})
		row("Node lease latency, p99", func(t *trial) string { return report.Duration(t.disturbed[0].P99) })
		row("Other clients' requests failed", func(t *trial) string {
			others := total(t.disturbed[1:])
			return report.Share(others.Sent-others.Served(), others.Sent)
		})
		return table
	}
	for i, probe := range runs[0].disturbed {
		row(probe.name+" failed", func(t *trial) string { return report.Failures(t.disturbed[i].Summary) })
	}
	for i, probe := range runs[0].disturbed {
		if probe.elected {
			row(probe.name+" late", func(t *trial) string {
				return report.Count(t.disturbed[i].late()) + " of " + report.Count(t.disturbed[i].Sent)
			})
			row(probe.name+", slowest", func(t *trial) string { return report.Duration(t.disturbed[i].Max) })
		}
	}
	row("Node lease p99, with no load", func(t *trial) string { return report.Duration(t.quiet[0].P99) })
	row("Node lease p99, under load", func(t *trial) string { return report.Duration(t.disturbed[0].P99) })
	row("Node lease p99, ratio", func(t *trial) string { return fmt.Sprintf("%.1fx", leaseSlowdown.of(t)) })
	row("Storm: LISTs served", served)
	if slices.Contains(s.Routes, "mirror") {
		row("Storm: served from memory", func(t *trial) string { return report.Count(int(t.downloads.mirrored.Load())) })
	}
	row(fmt.Sprintf("Storm: served within its %s", s.Duration), func(t *trial) string { return report.Count(int(t.downloads.inTime.Load())) })
	row("Storm: LISTs failed", func(t *trial) string { return report.Failures(t.requests.Summary()) })
	row("Storm: requests, with retries", func(t *trial) string { return report.Count(int(t.downloads.attempts.Load())) })
	row("Storm: size of one answer", (*trial).formatAnswerSize)
	row("Storm: named after", (*trial).formatNamedAfter)
	row("CPU time of the apiserver", func(t *trial) string { return t.formatCPU(t.apiserverCPU) })
	row("CPU time of etcd", func(t *trial) string { return t.formatCPU(t.etcdCPU) })
	row("CPU time of seawall", func(t *trial) string { return t.formatCPU(t.seawallCPU) })
	row("CPU time of the load generator", func(t *trial) string { return t.formatCPU(t.generatorCPU) })
	return table
}

func (t *trial) formatAnswerSize() string {
	answers := t.requests.Summary().Served()
	if answers == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f MB", float64(t.downloads.bytes.Load())/float64(answers)/1e6)
}
