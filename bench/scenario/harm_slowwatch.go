package scenario

import (
	"context"
	"fmt"
	"time"

	"seawall.dev/seawall/bench/load"
)

const (
	sidecarNamespace = "sidecar"
	sidecarObjectKB  = 4
)

// slowWatchCase is a sidecar with a slow handler.
func (h Harm) slowWatchCase() harmCase {
	watch := load.SlowWatch{Path: "/api/v1/namespaces/" + sidecarNamespace + "/configmaps", Events: h.WatchEvents, Every: h.WatchInterval}
	return harmCase{
		name:        "slow-watch",
		description: fmt.Sprintf("an HTTP/1.1 watch replays %d ConfigMaps of %d KB, and reads one every %g s", watch.Events, sidecarObjectKB, watch.Every.Seconds()),
		background:  true,
		seed: func(ctx context.Context, l *lab) (honestTraffic, error) {
			sidecar, err := l.seedReaders(ctx, sidecarNamespace, sidecarNamespace, 1)
			if err != nil {
				return nil, err
			}
			send := func(ctx context.Context, via *route) (harmRun, error) {
				var watches load.Recorder
				watches.MeasureWithin(ctx, time.Now(), time.Duration(watch.Events)*watch.Every+honestTimeout, func(ctx context.Context) error {
					return watch.Run(ctx, via.Endpoint, sidecar[0])
				})
				return slowestOf(&watches), nil
			}
			return send, load.ForEach(ctx, watch.Events, func(ctx context.Context, i int) error {
				return l.cluster.ConfigMap(ctx, sidecarNamespace, fmt.Sprint("dashboard-", i), sidecarObjectKB<<10)
			})
		},
	}
}
