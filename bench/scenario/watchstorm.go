package scenario

import (
	"context"
	"fmt"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
)

const (
	changerNamespace = "scaling"
	changerWorkload  = "annotator"

	// deliveryGrace is how long the last events may take to arrive.
	deliveryGrace = time.Second
)

var eventsDelivered = quantity{"Events delivered", report.Plain, func(t *trial) float64 { return float64(t.events) }}

func (l *lab) seedChanger(ctx context.Context) (err error) {
	l.changer, err = l.seedLeader(ctx, seed.Workload{Namespace: changerNamespace, Name: changerWorkload, Grant: &seed.Grant{Verb: "patch", Resource: "pods"}})
	return err
}

// watchStorm loads nothing: its watches start from the present. Its requests are the
// changes, since they set its pace. The writer is as much to blame as the watchers, so its
// leader lease is probed too.
func (s OtherStorms) watchStorm() disturbance {
	var (
		changer load.Fleet
		present string
	)
	return disturbance{
		name: "watch", duration: s.Duration, overrun: 2*load.Timeout + deliveryGrace,
		description: fmt.Sprintf("%s agents each watch all pods, of which another workload then changes %s a second", report.Count(s.Nodes), report.Count(s.ChangeRate)),
		prepare: func(ctx context.Context, st *stage) (err error) {
			if changer, err = st.via.connect(ctx, st.lab.changer); err != nil {
				return err
			}
			if err := st.addLeader(ctx, "The writer's leader leases", changer[0], changerNamespace, changerWorkload); err != nil {
				return err
			}
			present, err = st.lab.presentVersion(ctx)
			return err
		},
		send: func(ctx context.Context, st *stage) {
			watching := load.StartWatchers(ctx, st.agents, allPodsPath, present)
			defer watching.Stop()
			// A watch that opened later would be sent all the changes so far at once.
			awaitBriefly(ctx, load.Timeout, func() bool { return watching.Openings.Summary().Served() >= len(st.agents) })
			st.lab.changePods(ctx, &st.requests, changer[0], s.ChangeRate, s.Duration)
			due := int64(st.requests.Summary().Served() * len(st.agents))
			awaitBriefly(ctx, deliveryGrace, func() bool { return watching.Modifications.Load() >= due })
			st.events = watching.Modifications.Load()
			st.lab.showFailures("watch", watching.Openings.Summary())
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

func (l *lab) changePods(ctx context.Context, into *load.Recorder, changer *load.Client, perSecond int, length time.Duration) {
	load.Schedule{Clients: perSecond, Every: time.Second, For: length}.Measure(ctx, into, load.Timeout, func(ctx context.Context, turn load.Turn) error {
		return changer.Write(ctx, load.Write{
			Method: http.MethodPatch, Path: l.cluster.PodPath((turn.Round*perSecond + turn.Client) % l.Pods), ContentType: string(types.MergePatchType),
			Body: fmt.Appendf(nil, `{"metadata":{"annotations":{"example.com/checked":"%d"}}}`, turn.Due.UnixNano()),
		})
	})
}
