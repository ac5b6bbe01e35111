package scenario

import (
	"context"
	"slices"
	"sync"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

// An exporter is a well-known client of which a cluster runs one copy, and
// which loads whole collections as it starts.
type exporter struct {
	name        string
	collections []load.Collection
}

func collections(prefix string, resources ...string) []load.Collection {
	all := make([]load.Collection, len(resources))
	for i, resource := range resources {
		all[i].Path = prefix + "/" + resource
	}
	return all
}

var exporters = []exporter{
	{"prometheus", slices.Concat(
		collections("/api/v1", "pods", "services", "nodes"),
		collections("/apis/discovery.k8s.io/v1", "endpointslices"))},
	{"kube-state-metrics", slices.Concat(
		collections("/api/v1", "pods", "services", "nodes", "namespaces", "configmaps", "secrets", "limitranges",
			"resourcequotas", "persistentvolumes", "persistentvolumeclaims", "replicationcontrollers"),
		collections("/apis/apps/v1", "deployments", "replicasets", "daemonsets", "statefulsets"),
		collections("/apis/batch/v1", "jobs", "cronjobs"),
		collections("/apis/autoscaling/v2", "horizontalpodautoscalers"),
		collections("/apis/policy/v1", "poddisruptionbudgets"),
		collections("/apis/coordination.k8s.io/v1", "leases"),
		collections("/apis/discovery.k8s.io/v1", "endpointslices"),
		collections("/apis/networking.k8s.io/v1", "ingresses", "networkpolicies"),
		collections("/apis/storage.k8s.io/v1", "storageclasses", "volumeattachments"),
		collections("/apis/certificates.k8s.io/v1", "certificatesigningrequests"),
		collections("/apis/admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", "validatingwebhookconfigurations"))},
	{"metrics-server", []load.Collection{
		{Path: "/api/v1/nodes"},
		{Path: allPodsPath, FieldSelector: "status.phase=Running"}}},
	{"otel-gateway", slices.Concat(
		collections("/api/v1", "pods", "namespaces"),
		collections("/apis/apps/v1", "replicasets"))},
	{"datadog-cluster-agent", slices.Concat(
		collections("/api/v1", "pods", "services", "nodes"),
		collections("/apis/apps/v1", "deployments"))},
}

// seedExporters returns a token for each exporter, of an account of its own.
func (l *lab) seedExporters(ctx context.Context) ([]controlplane.Identity, error) {
	if err := l.cluster.ReadersNamespace(ctx, monitoringNamespace); err != nil {
		return nil, err
	}
	var ids []controlplane.Identity
	for _, e := range exporters {
		tokens, err := l.cluster.Workload(ctx, seed.Workload{Namespace: monitoringNamespace, Name: e.name, Pods: 1})
		if err != nil {
			return nil, err
		}
		ids = append(ids, tokens...)
	}
	return ids, nil
}

// startExporters has all exporters load all their collections at once, and
// returns one outcome for each collection.
func startExporters(ctx context.Context, clients load.Fleet, timeout time.Duration) load.Summary {
	start := time.Now()
	var loads load.Recorder
	var loading sync.WaitGroup
	for i, e := range exporters {
		for _, collection := range e.collections {
			loading.Go(func() {
				loads.MeasureWithin(ctx, start, timeout, func(ctx context.Context) error {
					return clients[i].LoadEveryWay(ctx, collection)
				})
			})
		}
	}
	loading.Wait()
	return loads.Summary()
}
