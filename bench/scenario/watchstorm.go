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
)

const (
	changerNamespace = "scaling"
	changerWorkload  = "annotator"

	// deliveryGrace is how long the last events may take to arrive.
	deliveryGrace = time.Second
)

var (
	eventsLost     = quantity{"Events lost", report.Plain, func(t *trial) float64 { return float64(t.deliveries.Lost) }}
	eventsRepeated = quantity{"Events delivered twice", report.Plain, func(t *trial) float64 { return float64(t.deliveries.Duplicated) }}
)

func (l *lab) seedChanger(ctx context.Context) (err error) {
	l.changer, err = l.seedLeader(ctx, seed.Workload{Namespace: changerNamespace, Name: changerWorkload, Grant: &seed.Grant{Verb: "patch", Resource: "pods"}})
	return err
}

// watchStorm loads nothing: its watches start from the present. Its requests are the
// changes, since they set its pace. The writer is as much to blame as the watchers, so its
// leader lease is probed too. observe, if not nil, starts with the changes and runs beside them.
func (s OtherStorms) watchStorm(grace time.Duration, observe func(changes *load.Recorder)) disturbance {
	var (
		changer  load.Fleet
		present  string
		watching *watchers
		changed  []load.Stamp
	)
	return disturbance{
		name: "watch", duration: s.Duration, overrun: 2*load.Timeout + grace,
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
			watching = startWatchers(ctx, st.agents, present)
			defer watching.stop()
			// A watch that opened later would be sent all the changes so far at once.
			awaitBriefly(ctx, load.Timeout, func() bool { return watching.openings.Summary().Served() >= len(st.agents) })

			var observer sync.WaitGroup
			defer observer.Wait()
			if observe != nil {
				observer.Go(func() { observe(&st.requests) })
			}
			changed = s.changePods(ctx, st, changer[0])
			awaitBriefly(ctx, grace, func() bool { return watching.haveAll(changed) })
		},
		finish: func(_ context.Context, st *stage) error {
			if watching != nil { // or the run ended before its traffic
				st.deliveries = watching.deliveries(changed)
				st.lab.showFailures("watch", watching.openings.Summary())
			}
			return nil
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

// changePods returns the stamps of the changes that were served.
func (s OtherStorms) changePods(ctx context.Context, st *stage, changer *load.Client) (stamps []load.Stamp) {
	load.Schedule{Clients: s.ChangeRate, Every: time.Second, For: s.Duration}.Measure(ctx, &st.requests, load.Timeout, func(ctx context.Context, turn load.Turn) error {
		return changer.Write(ctx, load.StampOf(turn.Due).Patch(st.lab.cluster.PodPath((turn.Round*s.ChangeRate+turn.Client)%s.Pods)))
	})
	for _, change := range st.requests.Samples() {
		if !change.Failed {
			stamps = append(stamps, load.StampOf(change.Due))
		}
	}
	return stamps
}
