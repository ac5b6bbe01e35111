package scenario

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/seed"
)

const (
	batchNamespace  = "batch"
	batchCreates    = 200
	validationDelay = 5 * time.Second
)

// validationCase is a batch scheduler behind a slow policy engine.
func validationCase() harmCase {
	create := load.Write{
		Method: http.MethodPost, Path: "/api/v1/namespaces/" + batchNamespace + "/configmaps",
		ContentType: runtime.ContentTypeJSON, Body: []byte(`{"metadata":{"generateName":"job-"}}`),
	}
	return harmCase{
		name:        "slow-webhook",
		description: fmt.Sprintf("a pod creates %d ConfigMaps at once, and a validating webhook allows each after %g s", batchCreates, validationDelay.Seconds()),
		seed: func(ctx context.Context, l *lab) (honestTraffic, error) {
			scheduler, err := l.cluster.Workload(ctx, seed.Workload{
				Namespace: batchNamespace, Name: "scheduler", Pods: 1, Grant: &seed.Grant{Verb: "create", Resource: "configmaps"},
			})
			if err != nil {
				return nil, err
			}
			return fromPods(scheduler, func(ctx context.Context, pods load.Fleet) (harmRun, error) {
				var creates load.Recorder
				atOnce(ctx, &creates, batchCreates, func(ctx context.Context, _ int) error { return pods[0].Write(ctx, create) })
				return slowestOf(&creates), nil
			}), l.cluster.SlowValidation(ctx, batchNamespace, validationDelay)
		},
	}
}
