package scenario

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/bench/load"
)

const (
	autoscalerNamespace = "autoscaler"
	slowAPIGETs         = 90
	slowAPIDelay        = 10 * time.Second
	quickGETAfter       = 2 * time.Second
)

var (
	slowAPI  = schema.GroupVersionResource{Group: "queues.example.com", Version: "v1", Resource: "readings"}
	quickAPI = schema.GroupVersionResource{Group: "usage.example.com", Version: "v1", Resource: "readings"}
)

// aggregatedCase is an autoscaler, one of whose two sources of metrics is slow.
func aggregatedCase() harmCase {
	return harmCase{
		name: "slow-api",
		description: fmt.Sprintf("a pod sends %d GETs at once to an aggregated API that answers after %g s, and %g s later one to another that answers at once",
			slowAPIGETs, slowAPIDelay.Seconds(), quickGETAfter.Seconds()),
		seed: func(ctx context.Context, l *lab) (honestTraffic, error) {
			autoscaler, err := l.seedReaders(ctx, autoscalerNamespace, autoscalerNamespace, 1)
			if err != nil {
				return nil, err
			}
			for api, delay := range map[schema.GroupVersionResource]time.Duration{slowAPI: slowAPIDelay, quickAPI: 0} {
				if err := l.cluster.AggregatedAPI(ctx, api, "Reading", answerAfter(delay)); err != nil {
					return nil, err
				}
			}
			return fromPods(autoscaler, readBothAPIs), nil
		},
	}
}

func answerAfter(delay time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		pause(r.Context(), delay)
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_, _ = io.WriteString(w, "{}") // fails only if the apiserver has gone
	}
}

func readBothAPIs(ctx context.Context, pods load.Fleet) (harmRun, error) {
	reading := func(api schema.GroupVersionResource, i int) string {
		return fmt.Sprintf("/apis/%s/namespaces/%s/%s/target-%d", api.GroupVersion(), autoscalerNamespace, api.Resource, i)
	}
	var gets load.Recorder
	var slow sync.WaitGroup
	slow.Go(func() {
		atOnce(ctx, &gets, slowAPIGETs, func(ctx context.Context, i int) error { return pods[0].Get(ctx, reading(slowAPI, i)) })
	})
	pause(ctx, quickGETAfter)
	start := time.Now()
	listOnce(ctx, &gets, pods[0], reading(quickAPI, 0))
	quick := time.Since(start)
	slow.Wait()
	run := slowestOf(&gets)
	run.quick = quick
	return run, nil
}
