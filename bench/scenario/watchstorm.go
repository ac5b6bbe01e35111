package scenario

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

const (
	changerNamespace = "scaling"
	changerWorkload  = "annotator"

	// deliveryGrace is how long the last events may take to arrive.
	deliveryGrace = time.Second
)

func (l *lab) seedChanger(ctx context.Context) (controlplane.Identity, error) {
	return l.seedLeader(ctx, seed.Workload{Namespace: changerNamespace, Name: changerWorkload, Grant: &seed.Grant{Verb: "patch", Resource: "pods"}})
}

// watchStorm loads nothing: its watches start from the present. The writer is as
// much to blame as the watchers, so its leader lease is probed too. observe, if
// not nil, starts with the changes and runs beside them.
func (s OtherStorms) watchStorm(grace time.Duration, observe func(changes *load.Recorder)) otherStorm {
	return otherStorm{
		name:        "watch",
		description: fmt.Sprintf("%s agents each watch all pods, of which another workload then changes %s a second", report.Count(s.Nodes), report.Count(s.ChangeRate)),
		overrun:     2*load.Timeout + grace,
		prepare: func(ctx context.Context, stage *stormStage) (func(), error) {
			changer, err := stage.via.connect(ctx, []controlplane.Identity{stage.changer})
			if err != nil {
				return nil, err
			}
			stage.probes.others = append(stage.probes.others, changer...)
			if err := stage.probes.addLeader(ctx, "The writer's leader leases", changer[0], changerNamespace, changerWorkload); err != nil {
				return nil, err
			}
			present, err := stage.lab.presentVersion(ctx)
			if err != nil {
				return nil, err
			}
			return func() {
				stage.watchers = startWatchers(ctx, stage.fleet, present, &stage.requests)
				defer stage.watchers.stop()
				// A watch that opened later would be sent all the changes so far at once.
				awaitBriefly(ctx, load.Timeout, func() bool { return stage.requests.Summary().Served() >= len(stage.fleet) })

				var observer sync.WaitGroup
				defer observer.Wait()
				if observe != nil {
					observer.Go(func() { observe(&stage.changes) })
				}
				s.changePods(ctx, stage, changer[0])
				served := stage.stamps.all()
				awaitBriefly(ctx, grace, func() bool { return stage.watchers.haveAll(served) })
			}, nil
		},
	}
}

// presentVersion returns the revision from which a watch of pods misses nothing.
func (l *lab) presentVersion(ctx context.Context) (string, error) {
	few, err := l.cp.Client.CoreV1().Pods(changerNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	return few.ResourceVersion, nil
}

func (s OtherStorms) changePods(ctx context.Context, stage *stormStage, changer *load.Client) {
	load.Schedule{Clients: s.ChangeRate, Every: time.Second, For: s.Duration}.Run(ctx, func(turn load.Turn) {
		path, stamp := stage.lab.cluster.PodPath((turn.Round*s.ChangeRate+turn.Client)%s.Pods), load.StampOf(turn.Due)
		if stage.changes.Measure(ctx, turn.Due, func(ctx context.Context) error { return changer.Write(ctx, stamp.Patch(path)) }) {
			stage.stamps.add(stamp)
		}
	})
}

func awaitBriefly(ctx context.Context, limit time.Duration, done func() bool) {
	for end := time.Now().Add(limit); !done() && time.Now().Before(end) && ctx.Err() == nil; {
		pause(ctx, 50*time.Millisecond)
	}
}
