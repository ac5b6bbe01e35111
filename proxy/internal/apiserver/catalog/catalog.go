// Package catalog knows what the cluster serves and how much of it there is.
// All of it lags and any of it may be missing, so every answer has a cautious
// default.
package catalog

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/proxy/internal/apiserver/reflector"
)

const (
	refreshInterval = time.Minute
	retryInterval   = 10 * time.Second
	fetchTimeout    = 20 * time.Second
)

// A Catalog is safe for concurrent use. The zero Catalog knows nothing.
type Catalog struct {
	namespaced atomic.Pointer[map[schema.GroupResource]bool]
	discovered atomic.Pointer[[]*metav1.APIResourceList]
	census     atomic.Pointer[census]
	cores      sync.Map // upstream -> int
	aggregated sync.Map // schema.GroupVersion -> bool
}

// ClusterScoped reports whether a resource is known to have no namespaces.
func (c *Catalog) ClusterScoped(resource schema.GroupResource) bool {
	namespaced, known := c.scopeOf(resource)
	return known && !namespaced
}

// Namespaced reports whether a resource is known to have namespaces.
func (c *Catalog) Namespaced(resource schema.GroupResource) bool {
	namespaced, _ := c.scopeOf(resource)
	return namespaced
}

func (c *Catalog) scopeOf(resource schema.GroupResource) (namespaced, known bool) {
	if all := c.namespaced.Load(); all != nil {
		namespaced, known = (*all)[resource]
	}
	return namespaced, known
}

// Discovered returns the resources that the cluster serves, or nil. They are read only.
func (c *Catalog) Discovered() []*metav1.APIResourceList {
	if lists := c.discovered.Load(); lists != nil {
		return *lists
	}
	return nil
}

// Aggregated reports whether an API is known to be another server's.
func (c *Catalog) Aggregated(api schema.GroupVersion) bool {
	aggregated, known := c.aggregated.Load(api)
	return known && aggregated.(bool)
}

// Local reports whether an API is known to be the apiserver's own.
func (c *Catalog) Local(api schema.GroupVersion) bool {
	aggregated, known := c.aggregated.Load(api)
	return known && !aggregated.(bool)
}

// KnowsAPIs reports whether Local and Aggregated have been told of the APIs.
func (c *Catalog) KnowsAPIs() bool { return c.Local(schema.GroupVersion{Version: "v1"}) }

// Size returns what the apiserver last said of a resource.
func (c *Catalog) Size(resource schema.GroupResource) Size {
	if known := c.census.Load(); known != nil {
		return known.sizes[resource]
	}
	return Size{}
}

// Cores returns how many processors an upstream may use, or zero.
func (c *Catalog) Cores(upstream string) int {
	if cores, known := c.cores.Load(upstream); known {
		return cores.(int)
	}
	return 0
}

// Count keeps one upstream's figures current until ctx ends. config is for
// seawall's own requests to it.
func (c *Catalog) Count(ctx context.Context, upstream string, config *rest.Config, log *slog.Logger) {
	defer c.cores.Delete(upstream)
	client := discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient()
	repeat(ctx, log.With("upstream", upstream), "object counts", func(ctx context.Context) error {
		found, err := takeCensus(ctx, client)
		if err == nil {
			c.census.Store(found)
			c.cores.Store(upstream, found.cores)
		}
		return err
	})
}

// Follow keeps the list of APIs current until ctx ends.
func (c *Catalog) Follow(ctx context.Context, anyUpstream *rest.Config, log *slog.Logger) {
	var tasks sync.WaitGroup
	tasks.Go(func() {
		client := discovery.NewDiscoveryClientForConfigOrDie(anyUpstream)
		repeat(ctx, log, "discovery", func(ctx context.Context) error { return c.discover(ctx, client) })
	})
	c.followAPIServices(ctx, dynamic.NewForConfigOrDie(anyUpstream))
	tasks.Wait()
}

func repeat(ctx context.Context, log *slog.Logger, what string, fetch func(context.Context) error) {
	for failing := false; ; {
		attempt, cancel := context.WithTimeout(ctx, fetchTimeout)
		err := fetch(attempt)
		cancel()
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("cannot read the apiserver's "+what+"; costs are learned from responses alone", "error", err)
		}
		pause := refreshInterval
		failing = err != nil
		if failing {
			pause = retryInterval
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

func (c *Catalog) discover(ctx context.Context, client *discovery.DiscoveryClient) error {
	_, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	if len(lists) == 0 { // a broken aggregated API fails only its own part
		return err
	}
	namespaced := map[schema.GroupResource]bool{}
	for _, list := range lists {
		api, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, resource := range list.APIResources {
			namespaced[schema.GroupResource{Group: api.Group, Resource: resource.Name}] = resource.Namespaced
		}
	}
	c.namespaced.Store(&namespaced)
	c.discovered.Store(&lists)
	return nil
}

var apiServices = schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}

func apiOf(service *unstructured.Unstructured) schema.GroupVersion {
	group, _, _ := unstructured.NestedString(service.Object, "spec", "group")
	version, _, _ := unstructured.NestedString(service.Object, "spec", "version")
	return schema.GroupVersion{Group: group, Version: version}
}

func (c *Catalog) learnAPI(service *unstructured.Unstructured) {
	backend, _, _ := unstructured.NestedString(service.Object, "spec", "service", "name")
	c.aggregated.Store(apiOf(service), backend != "")
}

func (c *Catalog) followAPIServices(ctx context.Context, client dynamic.Interface) {
	reflector.Follow(ctx, client.Resource(apiServices), reflector.Feed[unstructured.Unstructured]{
		Name:    apiServices.Resource,
		Changed: c.learnAPI,
		Deleted: func(service *unstructured.Unstructured) { c.aggregated.Delete(apiOf(service)) },
		Loaded: func(services []*unstructured.Unstructured) {
			c.aggregated.Clear()
			for _, service := range services {
				c.learnAPI(service)
			}
		},
	})
}
