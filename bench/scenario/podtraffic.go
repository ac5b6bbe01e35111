package scenario

import (
	"context"
	"maps"

	"seawall.dev/seawall/test/controlplane"
)

const (
	openRequestsMetric = "apiserver_longrunning_requests"
	eventsMetric       = "apiserver_watch_events_total"
	eventSizesMetric   = "apiserver_watch_events_sizes_bucket"
)

// podTraffic is what the apiserver has done for readers of pods, by its own metrics.
type podTraffic struct {
	// loads are LISTs of all namespaces. In a run without the probes, smallLists are seawall's proofs.
	loads, smallLists int
	// watches counts those begun, whether or not they are still open.
	watches, openWatches int
	// events leaves out the bookmarks.
	events, bookmarks int
}

func (l *lab) podTrafficSoFar(ctx context.Context) (podTraffic, error) {
	metrics, err := l.cp.APIServers[0].Metrics(ctx, requestsMetric, openRequestsMetric, eventsMetric, eventSizesMetric)
	count := func(name string, match controlplane.Labels) int {
		pods := controlplane.Labels{"resource": "pods"}
		maps.Copy(pods, match)
		return int(metrics.Sum(name, pods))
	}
	lists, watch := controlplane.Labels{"verb": "LIST"}, controlplane.Labels{"verb": "WATCH"}
	t := podTraffic{
		loads:       count(requestsMetric, controlplane.Labels{"verb": "LIST", "scope": "cluster"}),
		openWatches: count(openRequestsMetric, watch),
		// No application pod is so small.
		bookmarks: count(eventSizesMetric, controlplane.Labels{"le": "1024"}),
	}
	t.smallLists = count(requestsMetric, lists) - t.loads
	t.watches = count(requestsMetric, watch) + t.openWatches
	t.events = count(eventsMetric, nil) - t.bookmarks
	return t, err
}
