package suite

import (
	"context"
	"fmt"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

const mostCopyOverhead = 2

func mirrorGrowth(ctx context.Context, l *scenario.MirrorLab) ([]section, error) {
	few, many, err := l.Fleets(ctx)
	if err != nil {
		return nil, err
	}
	sections := []section{fleetSection(l, few, many)}
	small, large, err := l.Sizes(ctx)
	if err != nil {
		return sections, err
	}
	return append(sections, sizeSection(small, large)), nil
}

func fleetSection(l *scenario.MirrorLab, few, many scenario.FleetCost) section {
	both := func(measure string, ofMany, ofFew int, goal target) figure {
		return figure{measure, plain, once(ofMany), once(ofFew), report.Count(few.Agents) + " agents", goal}
	}
	noMore := func(measure string, ofMany, ofFew int) figure {
		return both(measure, ofMany, ofFew, atMost(float64(ofFew)))
	}
	return section{
		title: "The mirror with more agents",
		method: fmt.Sprintf("Once %d other clients have had a cold seawall with `--mirror=auto` open its copy, %s agents connect. For %g s each watches all pods "+
			"and lists them every %g s, as protobuf with gzip, while the nodes renew their leases. %s It runs once so, and once with %s agents. "+
			"The apiserver's own metrics count its LISTs, watches and reviews. Seawall's proofs are LISTs of one absent name, and its own watches are short "+
			"while readers wait for proofs. Time bounds the number of both, so they are shown apart.",
			scenario.Openers, report.Count(many.Agents), l.GrowFor.Seconds(), l.Interval.Seconds(), clusterOf(l), report.Count(few.Agents)),
		rows: rowsOf([]figure{
			both("Agents' LISTs served", many.Lists.Served(), few.Lists.Served(), target{}),
			both("Agents' watches opened", many.Watches.Served(), few.Watches.Served(), target{}),
			both("Agents' LISTs and watches that failed", many.Lists.Failed+many.Watches.Failed, few.Lists.Failed+few.Watches.Failed, target{}),
			noMore("Loads of all pods at the apiserver", many.Loads, few.Loads),
			noMore("Agents' watches forwarded to it", many.ForwardedWatches, few.ForwardedWatches),
			both("Seawall's own watches", many.OwnWatches, few.OwnWatches, target{}),
			both("Seawall's proofs", many.Proofs, few.Proofs, target{}),
			both("Reviews that reached the apiserver", many.Reviews, few.Reviews, target{}),
		}),
	}
}

func sizeSection(small, large scenario.CopySize) section {
	pods := func(s scenario.CopySize) string { return report.Count(s.Pods) + " pods" }
	var figures []figure
	for _, s := range []scenario.CopySize{small, large} {
		figures = append(figures,
			figure{"A copy of " + pods(s), mebibytes, once(s.Counted), once(s.Encoded), "encoded", costs(mostCopyOverhead)},
			figure{"Growth of live memory, " + pods(s), mebibytes, once(s.Grown), once(s.Encoded), "encoded", target{}})
	}
	return section{
		title: "The mirror with more pods",
		method: fmt.Sprintf("A cold seawall opens a protobuf copy and serves all of it once with gzip. The copy's memory is `seawall_mirror_copy_bytes` plus "+
			"`seawall_mirror_compressed_bytes`, and its encoded size that of the apiserver's own LIST. No pod changes, so its ring of events is empty. "+
			"As a check, `seawall_memory_live_bytes` is read after a garbage collection before and after. Then agents list one node's pods with `resourceVersion=0`, "+
			"which waits for no proof, one LIST at a time. It runs once with %s (%s LISTs), and once after the other nodes have gained pods (%s LISTs).",
			pods(small), report.Count(small.NodeLists.Sent), report.Count(large.NodeLists.Sent)),
		rows: rowsOf(append(figures,
			figure{"A one-node LIST's median, " + pods(large), microseconds, once(large.NodeLists.P50), once(small.NodeLists.P50), pods(small), costs(flat)},
			figure{"Its answer", kibibytes, once(large.NodeListBytes), once(small.NodeListBytes), pods(small), target{}})),
	}
}
