package suite

import "seawall.dev/seawall/bench/scenario"

const directly = "direct"

// A contest is the runs of one load through seawall, and on the route that it is
// compared with.
type contest struct {
	ours, theirs []scenario.LoadRun
	peer         string
}

func againstDirect(runs scenario.Routes[scenario.LoadRun]) contest {
	return contest{runs.Seawall, runs.Direct, directly}
}

func (c contest) figure(measure string, u unit, value func(scenario.LoadRun) float64, goal target) figure {
	return figure{measure, u, samplesOf(c.ours, value), samplesOf(c.theirs, value), c.peer, goal}
}

func (c contest) leaseP99(goal target) figure {
	return c.figure("Node lease p99", milliseconds, func(run scenario.LoadRun) float64 { return float64(run.P99) }, goal)
}

func (c contest) leasesAgainstIdle() figure {
	return c.figure("Node lease p99, against idle", times, func(run scenario.LoadRun) float64 { return float64(run.P99) / float64(run.QuietP99) }, atMost(5))
}

func (c contest) leasesFailed() figure {
	return c.figure("Node leases failed", plain, func(run scenario.LoadRun) float64 { return float64(run.LeasesFailed) }, noneEver)
}

func (c contest) probesFailed() figure {
	return c.figure("Probes failed", plain, func(run scenario.LoadRun) float64 { return float64(run.ProbesFailed) }, noneEver)
}

func (c contest) leadersLate() (figures []figure) {
	for i, leader := range c.ours[0].Leaders {
		figures = append(figures, c.figure(leader.Name+" late", plain, func(run scenario.LoadRun) float64 { return float64(run.Leaders[i].Late) }, noneEver))
	}
	return figures
}

// namedAfter has no peer, because the apiserver names nothing.
func (c contest) namedAfter(goal target) figure {
	return contest{ours: c.ours}.figure("Named after", seconds, func(run scenario.LoadRun) float64 {
		if run.NamedAfter == 0 {
			return never
		}
		return float64(run.NamedAfter)
	}, goal)
}

// servedBeside is empty unless an earlier seawall has run.
func (c contest) servedBeside(earlier []scenario.LoadRun) []figure {
	if earlier == nil {
		return nil
	}
	return []figure{contest{c.ours, earlier, "earlier"}.figure("Served, against an earlier seawall", plain, served, yields(0.8))}
}

func served(run scenario.LoadRun) float64 { return float64(run.Served) }
