package scenario

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

// recoveryLimit is how soon after etcd's last stall the backlog must be gone.
const recoveryLimit = 5 * time.Second

const (
	stallAgents, stallPodsPerNode = 200, 40
	stallListInterval             = 4 * time.Second

	stalls                = 4
	stallFor, stallsApart = 2 * time.Second, 4 * time.Second
	// steadyFor comes before the stalls and after them. It exceeds recoveryLimit,
	// so that a backlog cannot clear in time merely because the agents have stopped.
	steadyFor = 8 * time.Second
	// backloggedAfter is far more than a LIST of one node's pods takes.
	backloggedAfter = time.Second
)

// stallsCase is a steady fleet of node agents, which is the victim of etcd.
func (h Harm) stallsCase() harmCase {
	return harmCase{
		name: "etcd-stalls",
		description: fmt.Sprintf("%d agents each list their node's share of %s pods every %g s, and etcd stops %d times for %g s",
			stallAgents, report.Count(h.StallPods), stallListInterval.Seconds(), stalls, stallFor.Seconds()),
		once: true,
		inLab: func(ctx context.Context, r Run, s Setup, experiment func(*lab) error) error {
			s.Nodes, s.Pods = max(stallAgents, h.StallPods/stallPodsPerNode), h.StallPods
			return s.inLab(ctx, r, experiment)
		},
		seed: func(ctx context.Context, l *lab) (honestTraffic, error) {
			ids, err := l.seedReaders(ctx, "node-agent", "node-agent", stallAgents)
			if err != nil {
				return nil, err
			}
			return func(ctx context.Context, via *route) (run harmRun, err error) {
				storms, stormsErr := stormsDuring(ctx, via.seawalls, func() { run, err = fromPods(ids, l.listAcrossStalls)(ctx, via) })
				if err != nil || stormsErr != nil {
					return run, errors.Join(err, stormsErr)
				}
				run.recovery.stormsNamed = storms.started
				return run, nil
			}, l.seedPods(ctx)
		},
	}
}

// A recovery is what followed etcd's stalls.
type recovery struct {
	// took runs from the end of the last stall to that of the last LIST that was late or failed.
	took        time.Duration
	stormsNamed int
}

func (l *lab) listAcrossStalls(ctx context.Context, agents load.Fleet) (harmRun, error) {
	var lists load.Recorder
	var resumed time.Time
	var stallErr error
	schedule := load.Schedule{Clients: len(agents), Every: stallListInterval, For: 2*steadyFor + stalls*stallFor + (stalls-1)*stallsApart}
	err := l.whileEtcdMoves(ctx, steadyWriteRate, func() {
		var stalling sync.WaitGroup
		defer stalling.Wait()
		stalling.Go(func() { resumed, stallErr = l.stallEtcd(ctx) })
		schedule.Run(ctx, func(turn load.Turn) {
			listOnce(ctx, &lists, agents[turn.Client], "/api/v1/pods?fieldSelector=spec.nodeName="+l.cluster.Nodes[turn.Client])
		})
	})
	run := slowestOf(&lists)
	run.recovery = &recovery{took: backlogAfter(resumed, lists.Samples())}
	return run, errors.Join(err, stallErr)
}

// stallEtcd returns when the last stall ended.
func (l *lab) stallEtcd(ctx context.Context) (time.Time, error) {
	for i, wait := 0, steadyFor; i < stalls; i, wait = i+1, stallsApart {
		pause(ctx, wait)
		if err := l.cp.FreezeEtcd(); err != nil {
			return time.Time{}, err
		}
		pause(ctx, stallFor)
		if err := l.cp.ThawEtcd(); err != nil {
			return time.Time{}, err
		}
	}
	return time.Now(), nil
}

func backlogAfter(resumed time.Time, lists []load.Sample) (lasted time.Duration) {
	for _, list := range lists {
		if list.Failed || list.Latency > backloggedAfter {
			lasted = max(lasted, list.Due.Add(list.Latency).Sub(resumed))
		}
	}
	return lasted
}
