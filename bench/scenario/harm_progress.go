package scenario

import (
	"context"
	"fmt"
	"sync"
	"time"

	"seawall.dev/seawall/bench/load"
)

const (
	operatorsNamespace        = "operators"
	operatorPods, listsPerPod = 9, 8
	progressDelay             = 600 * time.Millisecond
	// steadyWriteRate is enough for every consistent LIST to find its watch cache behind.
	steadyWriteRate = 20
)

// progressCase is controllers on a slow datastore. A consistent LIST waits for
// etcd's progress notice, which comes on the watch stream.
func progressCase() harmCase {
	return harmCase{
		name: "late-progress",
		description: fmt.Sprintf("%d pods each send %d consistent LISTs of one object, one after another, while etcd's watch streams are %d ms late",
			operatorPods, listsPerPod, progressDelay.Milliseconds()),
		inLab: func(ctx context.Context, r Run, s Setup, experiment func(*lab) error) error {
			s.plane.RelayEtcd = true
			return inAmpleLab(ctx, r, s, experiment)
		},
		seed: func(ctx context.Context, l *lab) (honestTraffic, error) {
			operators, err := l.seedReaders(ctx, operatorsNamespace, operatorsNamespace, operatorPods)
			if err != nil {
				return nil, err
			}
			return fromPods(operators, l.listBehindEtcd), l.cluster.ConfigMap(ctx, operatorsNamespace, settingsName, 100)
		},
	}
}

func (l *lab) listBehindEtcd(ctx context.Context, pods load.Fleet) (harmRun, error) {
	l.cp.EtcdRelay.DelayWatches(progressDelay)
	defer l.cp.EtcdRelay.DelayWatches(0)
	var lists load.Recorder
	err := l.whileEtcdMoves(ctx, steadyWriteRate, func() {
		pause(ctx, progressDelay) // so that the watch caches are that far behind
		var listing sync.WaitGroup
		defer listing.Wait()
		for _, pod := range pods {
			listing.Go(func() {
				for range listsPerPod {
					listOnce(ctx, &lists, pod, "/api/v1/namespaces/"+operatorsNamespace+"/configmaps")
				}
			})
		}
	})
	if median := lists.Summary().P50; err == nil && lists.Summary().Failed == 0 && median < progressDelay/2 {
		err = fmt.Errorf("the LISTs took %s, so they did not wait for etcd's progress", median)
	}
	return slowestOf(&lists), err
}
