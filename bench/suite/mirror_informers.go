package suite

import (
	"context"
	"fmt"
	"slices"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

const leastStartSpeedup = 3

func mirrorInformers(ctx context.Context, l *scenario.MirrorLab) ([]section, error) {
	ours, theirs, err := l.Informers(ctx)
	if err != nil {
		return nil, err
	}
	both := func(measure string, u unit, ours, theirs samples, goal target) figure {
		return figure{measure, u, ours, theirs, directly, goal}
	}
	rows := rowsOf([]figure{
		both("Informers synced, of "+report.Count(ours.Informers), plain, once(ours.Synced), once(theirs.Synced), target{}),
		both("Node leases failed", plain, once(ours.Leases.Failed), once(theirs.Leases.Failed), noneEver),
		both("Node lease p99", milliseconds, once(ours.Leases.P99), once(theirs.Leases.P99), target{}),
		both("CPU time of the apiserver", seconds, once(ours.APIServerCPU), once(theirs.APIServerCPU), target{}),
		both("CPU time of the load generator", seconds, once(ours.GeneratorCPU), once(theirs.GeneratorCPU), target{}),
		alone("CPU time of seawall", seconds, ours.SeawallCPU, target{}),
	})
	return []section{{
		title: "A mass start through the mirror",
		method: fmt.Sprintf("%s client-go informers of all pods start together, with protobuf and their default streaming list. %s "+
			"Each decodes every pod and keeps a stub of it. They share the cores with the servers, so their decoding is part of both times. "+
			"Another process renews the node leases. It runs once through a cold seawall with `--mirror=auto`, and then once directly. "+
			"The direct run is cut off at %g times the first one's time, and either at %g s.",
			report.Count(l.Nodes), clusterOf(l), scenario.DirectCutOff, l.SyncTimeout.Seconds()),
		rows: slices.Insert(rows, 1, syncedAfter(ours, theirs)),
	}}, nil
}

// syncedAfter claims no more than a bound for a run that was cut off.
func syncedAfter(ours, theirs scenario.MassStart) []string {
	const ourTime, theirTime, ratio, goal = 1, 2, 3, 4
	f := figure{"All synced after", seconds, once(ours.Took), once(theirs.Took), directly, asFast(leastStartSpeedup)}
	cells, wanted := f.cells(), fmt.Sprintf("%dx as fast", leastStartSpeedup)
	if !theirs.Finished() {
		cells[theirTime], cells[ratio] = directly+": at least "+f.theirs.format(seconds), "at least "+cells[ratio]
		if !f.met() {
			cells[goal] = wanted + ": **not shown**"
		}
	}
	if !ours.Finished() {
		cells[ourTime], cells[ratio], cells[goal] = "at least "+cells[ourTime], "", wanted+": **missed**"
	}
	return cells
}
