package suite

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

// plottedRoutes leaves seawall without its mirror to the table.
const plottedRoutes = 3

func (r *run) storm(ctx context.Context) ([]section, error) {
	routes, err := r.Storm.Compare(ctx, r.out, r.Rounds)
	if err != nil {
		return nil, err
	}
	rows := [][]string{{""}}
	for _, runs := range routes {
		rows[0] = append(rows[0], runs[0].Route)
	}
	row := func(label string, u unit, value func(scenario.StormRun) float64) {
		cells := []string{label}
		for _, runs := range routes {
			cells = append(cells, samplesOf(runs, value).format(u))
		}
		rows = append(rows, cells)
	}
	row("Node leases failed", percent, func(run scenario.StormRun) float64 { return run.Leases.FailedPart() })
	row("Other probes failed", percent, func(run scenario.StormRun) float64 { return run.Others.FailedPart() })
	for i, leader := range routes[0][0].Leaders {
		row(leader.Name+" late", plain, func(run scenario.StormRun) float64 { return float64(run.Leaders[i].Late) })
	}
	row("Node lease p99, before the storm", milliseconds, func(run scenario.StormRun) float64 { return float64(run.QuietLeases.P99) })
	row("Node lease p99, in the storm", milliseconds, func(run scenario.StormRun) float64 { return float64(run.Leases.P99) })
	row("The storm's LISTs served, of "+report.Count(routes[0][0].Lists.Sent), plain, func(run scenario.StormRun) float64 { return float64(run.Lists.Sent - run.Lists.Failed) })

	s := r.Storm
	return []section{{
		title: "A LIST storm",
		method: fmt.Sprintf("%s agents each list all %s pods every %g s, for %g s, while every node renews its lease and a leader, an operator and bystanders send probes. "+
			"The agents ask for JSON and accept gzip, as client-go does by default. "+
			"Tuned APF is the apiserver's Priority and Fairness, told the culprit in advance and giving it one seat and a queue. Seawall has `--mirror=auto`, starts cold and is told nothing. "+
			"Each route runs %s, on a restarted apiserver. The lines and bars are medians of those runs, and the bands their spread.",
			report.Count(s.Nodes), report.Count(s.Pods), s.Interval.Seconds(), s.Duration.Seconds(), r.repeats()),
		image: "![The slowest node lease of each second of a LIST storm, and the share of its LISTs served: directly, with tuned APF and through seawall](" + plotFile + ")",
		rows:  rows,
	}, unmirrored(routes[plottedRoutes], routes[0], slices.Concat(routes[plottedRoutes+1:]...))}, plotStorm(filepath.Join(r.Out, plotFile), routes[:plottedRoutes], s.Duration)
}

func unmirrored(ours, direct, earlier []scenario.StormRun) section {
	outcomes := func(runs []scenario.StormRun) (all []scenario.LoadRun) {
		for _, run := range runs {
			all = append(all, scenario.LoadRun{Outcome: run.Outcome, Served: run.Lists.Served()})
		}
		return all
	}
	c := contest{outcomes(ours), outcomes(direct), directly}
	return section{
		title:  "The LIST storm without the mirror",
		method: "These are the same runs, against the targets of every storm.",
		rows:   rowsOf(append([]figure{c.probesFailed(), c.leasesAgainstIdle(), c.namedAfter(namedInTime)}, c.servedBeside(outcomes(earlier))...)),
	}
}
