package scenario

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

const (
	managedNamespaces = 40
	listsAtOnce       = 50
	leaseWriteRate    = 100
)

var managedKinds = []string{
	"configmaps", "endpoints", "limitranges", "persistentvolumeclaims", "pods",
	"podtemplates", "replicationcontrollers", "resourcequotas", "secrets", "services",
}

// namespacesCase is a GitOps controller that is limited to named namespaces.
func namespacesCase() harmCase {
	return harmCase{
		name:        "namespaces",
		description: fmt.Sprintf("one account lists %d kinds in %d empty namespaces, %d at a time", len(managedKinds), managedNamespaces, listsAtOnce),
		seed: func(ctx context.Context, l *lab) (honestTraffic, error) {
			controller, err := l.seedReaders(ctx, "gitops", "gitops", 1)
			if err != nil {
				return nil, err
			}
			return fromPods(controller, l.listNamespaces), load.ForEach(ctx, managedNamespaces, func(ctx context.Context, i int) error {
				return l.cp.CreateNamespace(ctx, managedNamespace(i))
			})
		},
	}
}

func managedNamespace(i int) string { return fmt.Sprint("app-", i) }

func (l *lab) listNamespaces(ctx context.Context, controller load.Fleet) (run harmRun, err error) {
	err = l.whileEtcdMoves(ctx, leaseWriteRate, func() {
		var lists load.Recorder
		var listing errgroup.Group
		listing.SetLimit(listsAtOnce)
		start := time.Now()
		for i := range managedNamespaces {
			for _, kind := range managedKinds {
				listing.Go(func() error {
					listOnce(ctx, &lists, controller[0], "/api/v1/namespaces/"+managedNamespace(i)+"/"+kind+"?limit=500")
					return nil
				})
			}
		}
		_ = listing.Wait() // the recorder has the failures
		run = harmRun{took: time.Since(start), requests: lists.Summary()}
	})
	return run, err
}

// whileEtcdMoves keeps writing a lease, so that a consistent LIST has to wait for
// its watch cache, as in a live cluster. The writer stands for all other clients, so
// it goes directly and meets no client's rate.
func (l *lab) whileEtcdMoves(ctx context.Context, writesPerSecond int, work func()) error {
	kubelet, err := load.Connect(ctx, l.cp.Direct(), l.cluster.Kubelets[:1])
	if err != nil {
		return err
	}
	defer kubelet.Close()
	lease, err := kubelet[0].HoldLease(ctx, corev1.NamespaceNodeLease, l.cluster.Nodes[0])
	if err != nil {
		return err
	}
	var writes load.Recorder
	writing, stop := context.WithCancel(ctx)
	var writer sync.WaitGroup
	writer.Go(func() {
		load.Loop{Workers: 1, For: longestWait, MaxPerSecond: writesPerSecond}.Run(writing, func() { writes.Measure(ctx, time.Now(), lease.Renew) })
	})
	work()
	stop()
	writer.Wait()
	if s := writes.Summary(); s.Failed > 0 {
		return fmt.Errorf("direct writes of a lease failed: %s", report.Failures(s))
	}
	return nil
}
