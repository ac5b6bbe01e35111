package scenario

import (
	"context"
	"fmt"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

const largeObject = "rules"

func (s OtherStorms) seedLargeObject(ctx context.Context, l *lab) error {
	return l.cluster.ConfigMap(ctx, stormNamespace, largeObject, s.ObjectKB*1000)
}

// getStorm asks and retries as client-go does. A GET fails when its agent's next is due.
func (s OtherStorms) getStorm(name string, interval time.Duration) otherStorm {
	get := load.List{Path: "/api/v1/namespaces/" + stormNamespace + "/configmaps/" + largeObject, Protobuf: true, Gzip: true}
	return otherStorm{
		name:        name,
		description: fmt.Sprintf("%s agents each get a ConfigMap of %d KB every %g s", report.Count(s.Nodes), s.ObjectKB, interval.Seconds()),
		overrun:     interval,
		prepare: func(ctx context.Context, stage *stormStage) (func(), error) {
			return func() {
				load.Schedule{Clients: len(stage.fleet), Every: interval, For: s.Duration}.Run(ctx, func(turn load.Turn) {
					stage.requests.MeasureWithin(ctx, turn.Due, interval, func(ctx context.Context) error {
						_, err := stage.fleet[turn.Client].List(ctx, get)
						return err
					})
				})
			}, nil
		},
	}
}
