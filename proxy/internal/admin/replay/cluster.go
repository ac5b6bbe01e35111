package replay

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
)

// strainMemory is how long slow light requests count against the apiserver.
const strainMemory = 5 * time.Second

// A Cluster is what a log tells of its apiservers so far. It also has the log's clock.
type Cluster struct {
	tolerance time.Duration
	now       time.Time

	lightTimes        [9]time.Duration
	seen              int
	typical, baseline time.Duration
	strainedUntil     time.Time
}

// NewCluster returns one that is strained while light requests are slowed by more than tolerance.
func NewCluster(tolerance time.Duration) *Cluster { return &Cluster{tolerance: tolerance} }

// Now is the moment that the replay has reached.
func (c *Cluster) Now() time.Time { return c.now }

func (c *Cluster) learn(lightTime time.Duration) {
	c.lightTimes[c.seen%len(c.lightTimes)] = lightTime
	if c.seen++; c.seen < len(c.lightTimes) {
		return
	}
	sorted := c.lightTimes
	slices.Sort(sorted[:])
	if c.typical = sorted[len(sorted)/2]; c.baseline == 0 || c.typical < c.baseline {
		c.baseline = c.typical
	}
	if c.typical-c.baseline > c.tolerance {
		c.strainedUntil = c.now.Add(strainMemory)
	}
}

// LightTime returns how long light requests lately took.
func (c *Cluster) LightTime() time.Duration { return c.typical }

// Strained implements storm.Upstreams.
func (c *Cluster) Strained() bool { return c.now.Before(c.strainedUntil) }

// Watch implements storm.Upstreams. A log cannot be asked for more.
func (*Cluster) Watch() {}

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
