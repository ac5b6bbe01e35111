package replay

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
)

// A Cluster is what a log tells of its apiservers so far. It also has the log's clock.
type Cluster struct{ now time.Time }

// Now is the moment that the replay has reached.
func (c *Cluster) Now() time.Time { return c.now }

// Size calls every resource empty, so that a load is light until some have been seen to be slow.
func (*Cluster) Size(schema.GroupResource) catalog.Size { return catalog.Size{Counted: true} }

// ClusterScoped knows the resources of which clients commonly watch one object.
func (*Cluster) ClusterScoped(resource schema.GroupResource) bool {
	switch resource.Resource {
	case "nodes", "namespaces", "persistentvolumes", "csinodes", "certificatesigningrequests", "customresourcedefinitions", "apiservices":
		return true
	}
	return false
}

// Aggregated knows the APIs of metrics, which are the ones in wide use.
func (*Cluster) Aggregated(api schema.GroupVersion) bool {
	return api.Group == "metrics.k8s.io" || api.Group == "custom.metrics.k8s.io" || api.Group == "external.metrics.k8s.io"
}
