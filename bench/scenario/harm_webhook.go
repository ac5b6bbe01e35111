package scenario

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/test/controlplane"
)

const (
	brokenKinds = 6
	// stuckFor is how long the broken LISTs run before the others are sent.
	stuckFor    = 6 * time.Second
	relistAfter = time.Second
)

// webhookCase is a controller whose provider has broken. Its LISTs of the
// provider's kinds fail on any route, and so are not counted.
func webhookCase() harmCase {
	return harmCase{
		name: "webhook",
		description: fmt.Sprintf("while %d of a pod's LISTs hang on a dead conversion webhook, it lists ConfigMaps, and a sibling and another account list Services",
			brokenKinds),
		seed: func(ctx context.Context, l *lab) (honestTraffic, error) {
			pods, err := l.seedReaders(ctx, "composer", "composer", 2)
			if err != nil {
				return nil, err
			}
			other, err := l.seedReaders(ctx, "dashboard", "dashboard", 1)
			if err != nil {
				return nil, err
			}
			broken, err := l.cluster.BrokenProvider(ctx, brokenKinds)
			return func(ctx context.Context, via *route) (harmRun, error) {
				return listBesideStuck(ctx, via, slices.Concat(pods, other), broken)
			}, err
		},
	}
}

// listBesideStuck takes the stuck pod, its sibling and a pod of another account.
func listBesideStuck(ctx context.Context, via *route, ids []controlplane.Identity, broken []string) (harmRun, error) {
	pods, err := via.connect(ctx, ids...)
	if err != nil {
		return harmRun{}, err
	}
	defer pods.Close()

	retrying, stop := context.WithCancel(ctx)
	var stuck sync.WaitGroup
	defer stuck.Wait()
	defer stop()
	var ended atomic.Int64
	for _, path := range broken {
		stuck.Go(func() {
			for ; retrying.Err() == nil; pause(retrying, relistAfter) {
				_, _ = pods[0].ListOnce(retrying, load.List{Path: path + "?limit=500"}) // it cannot succeed
				ended.Add(1)
			}
		})
	}
	pause(ctx, stuckFor)
	if n := ended.Load(); n > 0 && len(via.seawalls) == 0 {
		return harmRun{}, fmt.Errorf("%d LISTs ended that should hang on the webhook", n)
	}

	var lists load.Recorder
	var listing sync.WaitGroup
	for i, kind := range []string{"configmaps", "services", "services"} {
		listing.Go(func() { listOnce(ctx, &lists, pods[i], "/api/v1/"+kind+"?limit=500") })
	}
	listing.Wait()
	return slowestOf(&lists), nil
}
