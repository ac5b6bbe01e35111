package suite

import (
	"context"
	"fmt"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

// sentOnce allows for the changes that are made while the apiserver is scraped.
var sentOnce = atMost(1.02)

func mirrorWatches(ctx context.Context, l *scenario.MirrorLab) ([]section, error) {
	f, err := l.Watches(ctx)
	if err != nil {
		return nil, err
	}
	perChange := func(sent scenario.SentEvents) float64 { return float64(sent.Events) / float64(max(sent.Changes, 1)) }
	return []section{{
		title: "Watches through the mirror",
		method: fmt.Sprintf("%s agents each watch all pods as protobuf, of which another workload changes %s a second for %g s, beside the probes. %s "+
			"It runs once, through a cold seawall with `--mirror=auto`. The first watches are forwarded until the copy is open, and seawall then ends them. "+
			"Like informers, the agents set a timeout, accept bookmarks and resume where they were. Each change carries a stamp, which every agent must see once, "+
			"within %g s of the last change. Delays count from when a change was due. The apiserver's events are `apiserver_watch_events_total` for pods, "+
			"less the bookmarks and one for each of its own watches of pods (%d). Their target is once, with room for the changes made during a scrape.",
			report.Count(l.Nodes), report.Count(l.ChangeRate), l.WatchFor.Seconds(), clusterOf(l), load.Timeout.Seconds(), f.OwnWatches),
		rows: rowsOf([]figure{
			alone("Changes served, of "+report.Count(f.Changes.Sent), plain, f.Changes.Served(), target{}),
			alone("Events delivered, of "+report.Count(f.Due)+" due", plain, f.Due-f.Lost, target{}),
			alone("Events lost", plain, f.Lost, noneEver),
			alone("Events delivered twice", plain, f.Duplicated, noneEver),
			alone("Watchers with either fault", plain, f.Wronged, noneEver),
			alone("Watches that were ended cleanly", plain, f.Ended, target{}),
			alone("Watches that broke off", plain, f.Broken, target{}),
			alone("Probes failed", plain, f.ProbesFailed, noneEver),
			alone("Node lease p99", milliseconds, f.P99, target{}),
			alone("The apiserver's events for a change, in the whole run", plain, perChange(f.Whole), target{}),
			alone(fmt.Sprintf("The same, after the first %.3g s", l.WatchFor.Seconds()/3), plain, perChange(f.Late), sentOnce),
			alone("The apiserver's bookmarks, in the whole run", plain, f.Whole.Bookmarks, target{}),
			alone("A change's write, p50", milliseconds, f.Changes.P50, target{}),
			alone("Event delay, p50", milliseconds, f.DelayP50, target{}),
			alone("Event delay, p99", milliseconds, f.DelayP99, target{}),
			alone("Cores that the load generator used", plain, f.GeneratorCores, target{}),
		}),
	}}, nil
}
