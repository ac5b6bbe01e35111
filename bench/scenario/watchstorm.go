package scenario

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

const (
	changerNamespace = "scaling"
	changerWorkload  = "annotator"

	// watchBackoff spreads the first watches, and comes before each later one.
	watchBackoff = time.Second
	// deliveryGrace is how long the last events may take to arrive.
	deliveryGrace = time.Second
)

func (l *lab) seedChanger(ctx context.Context) (controlplane.Identity, error) {
	return l.seedLeader(ctx, seed.Workload{Namespace: changerNamespace, Name: changerWorkload, Grant: &seed.Grant{Verb: "patch", Resource: "pods"}})
}

// watchStorm loads nothing: its watches start from the present. The writer is as
// much to blame as the watchers, so its leader lease is probed too.
func (s OtherStorms) watchStorm() otherStorm {
	return otherStorm{
		name:        "watch",
		description: fmt.Sprintf("%s agents each watch all pods, of which another workload then changes %s a second", report.Count(s.Nodes), report.Count(s.ChangeRate)),
		overrun:     2*load.Timeout + deliveryGrace,
		prepare: func(ctx context.Context, stage *stormStage) (func(), error) {
			changer, err := stage.via.connect(ctx, []controlplane.Identity{stage.changer})
			if err != nil {
				return nil, err
			}
			stage.probes.others = append(stage.probes.others, changer...)
			if err := stage.probes.addLeader(ctx, "The writer's leader leases", changer[0], changerNamespace, changerWorkload); err != nil {
				return nil, err
			}
			present, err := stage.lab.cp.Client.CoreV1().Pods(changerNamespace).List(ctx, metav1.ListOptions{})
			if err != nil {
				return nil, err
			}
			return func() { s.watchChanges(ctx, stage, changer[0], present.ResourceVersion) }, nil
		},
	}
}

func (s OtherStorms) watchChanges(ctx context.Context, stage *stormStage, changer *load.Client, version string) {
	watching, stopWatching := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stopWatching()
	watchers.Go(func() {
		load.Schedule{Clients: len(stage.fleet), Every: watchBackoff, For: watchBackoff}.Run(watching, func(turn load.Turn) {
			stage.keepWatching(watching, stage.fleet[turn.Client], version)
		})
	})
	// A watch that opened later would be sent all the changes so far at once.
	awaitBriefly(ctx, load.Timeout, func() bool { return stage.requests.Summary().Served() >= len(stage.fleet) })

	load.Schedule{Clients: s.ChangeRate, Every: time.Second, For: s.Duration}.Run(ctx, func(turn load.Turn) {
		stage.changes.Measure(ctx, turn.Due, func(ctx context.Context) error {
			return changer.Write(ctx, load.Write{
				Method:      http.MethodPatch,
				Path:        stage.lab.cluster.PodPath((turn.Round*s.ChangeRate + turn.Client) % s.Pods),
				ContentType: string(types.MergePatchType),
				Body:        fmt.Appendf(nil, `{"metadata":{"annotations":{"example.com/checked":"%d"}}}`, turn.Due.UnixNano()),
			})
		})
	})
	due := int64(stage.changes.Summary().Served() * len(stage.fleet))
	awaitBriefly(ctx, deliveryGrace, func() bool { return stage.delivered.Load() >= due })
}

func awaitBriefly(ctx context.Context, limit time.Duration, done func() bool) {
	for end := time.Now().Add(limit); !done() && time.Now().Before(end) && ctx.Err() == nil; {
		pause(ctx, 50*time.Millisecond)
	}
}

// keepWatching resumes a watch that ends or is refused, as an informer does.
func (stage *stormStage) keepWatching(ctx context.Context, agent *load.Client, version string) {
	for ; ctx.Err() == nil; pause(ctx, watchBackoff) {
		var events io.ReadCloser
		// The watch must outlive the measurement of its opening, and so its context.
		if stage.requests.Measure(ctx, time.Now(), func(context.Context) (err error) {
			events, err = agent.OpenWatch(ctx, allPodsPath, version)
			return err
		}) {
			version = cmp.Or(load.CountChanges(events, &stage.delivered), version)
			events.Close()
		}
	}
}
