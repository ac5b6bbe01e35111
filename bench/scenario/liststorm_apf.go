package scenario

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"seawall.dev/seawall/bench/report"
)

const plotFile = "storm.png"

// AgainstAPF repeats the gzip storm directly, with tuned APF, and through seawall
// with its mirror and without, and through any earlier one.
func (s ListStorm) AgainstAPF(ctx context.Context, r Run) ([]report.Section, error) {
	return s.measure(ctx, r, func(ctx context.Context, l *lab) ([]report.Section, error) {
		if err := l.seedStorm(ctx, gzipVariant); err != nil {
			return nil, err
		}
		// The plot has the routes before seawall without its mirror.
		const direct, unmirrored = 0, 3
		plans := append([]routePlan{
			direct: {name: "Direct"},
			{name: "Tuned APF", tuning: oneSeatPlan.tuning},
			{name: "Seawall", seawalls: 1, seawallFlags: mirrorPlan.seawallFlags},
			unmirrored: {name: "Seawall without the mirror", seawalls: 1},
		}, s.earlierPlans()...)
		for i := range plans {
			plans[i].restart = true // APF remembers past demand, which would carry one run into the next
		}
		routes, err := l.trials(ctx, s.storm(gzipVariant), r.Rounds, plans...)
		if err != nil {
			return nil, err
		}
		c := comparison{routes[unmirrored], routes[direct], stockPlan.name}
		return []report.Section{{
			Title: "A LIST storm",
			Method: fmt.Sprintf("%s agents each list all %s pods every %g s, for %g s, while every node renews its lease and a leader, an operator and bystanders send probes. "+
				"The agents ask for JSON and accept gzip, as client-go does by default. "+
				"Tuned APF is the apiserver's Priority and Fairness, told the culprit in advance and giving it one seat and a queue. Seawall has `--mirror=auto`, starts cold and is told nothing. "+
				"Each route runs %s, on a restarted apiserver. The lines and bars are medians of those runs, and the bands their spread.",
				report.Count(s.Nodes), report.Count(s.Pods), s.Interval.Seconds(), s.Duration.Seconds(), r.Repeats()),
			Image: "![The slowest node lease of each second of a LIST storm, and the share of its LISTs served: directly, with tuned APF and through seawall](" + plotFile + ")",
			Table: routesTable(routes),
		}, {
			Title:  "The LIST storm without the mirror",
			Method: "These are the same runs, against the targets of every storm.",
			Table: report.TableOf(append([]report.Figure{
				c.figure(probesFailed, report.NoneEver),
				c.figure(leaseSlowdown, littleSlowdown),
				c.alone(namedAfter, namedInTime),
			}, c.servedBeside(slices.Concat(routes[unmirrored+1:]...))...)...),
		}}, report.PlotStorm(filepath.Join(r.Dir, plotFile), plotted(routes[:unmirrored]), s.Duration)
	})
}

// routesTable has a column for each route.
func routesTable(routes [][]*trial) *report.Table {
	table := new(report.Table)
	report.Compare(table, routes, "", func(runs []*trial) string { return runs[0].route })
	for _, q := range slices.Concat([]quantity{
		{"Node leases failed", report.Percent, func(t *trial) float64 { return t.disturbed[0].FailedPart() }},
		{"Other probes failed", report.Percent, func(t *trial) float64 { return total(t.disturbed[1:]).FailedPart() }},
	}, leadersLate(routes[0][0]), []quantity{
		quietLeaseP99,
		{"Node lease p99, in the storm", report.Milliseconds, leaseP99.of},
		servedOfOffered("The storm's LISTs", routes[0][0]),
	}) {
		report.Compare(table, routes, q.name, func(runs []*trial) string { return report.SamplesOf(runs, q.of).Format(q.unit) })
	}
	return table
}

func plotted(routes [][]*trial) [][]report.StormRun {
	all := make([][]report.StormRun, len(routes))
	for i, runs := range routes {
		for _, t := range runs {
			timeline := slices.Concat(t.quiet[0].samples, t.disturbed[0].samples)
			all[i] = append(all[i], report.StormRun{Route: t.route, Began: t.began, Timeline: timeline, Lists: t.requests.Summary()})
		}
	}
	return all
}
