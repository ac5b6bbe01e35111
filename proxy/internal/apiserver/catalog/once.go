package catalog

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// ReadAPIs learns once what Follow keeps current.
func (c *Catalog) ReadAPIs(ctx context.Context, config *rest.Config) error {
	services, err := dynamic.NewForConfigOrDie(config).Resource(apiServices).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for i := range services.Items {
		c.learnAPI(&services.Items[i])
	}
	return c.discover(ctx, discovery.NewDiscoveryClientForConfigOrDie(config))
}

// ReadSizes learns once the sizes that Count keeps current.
func (c *Catalog) ReadSizes(ctx context.Context, config *rest.Config) error {
	found, err := takeCensus(ctx, discovery.NewDiscoveryClientForConfigOrDie(config).RESTClient())
	if err == nil {
		c.census.Store(found)
	}
	return err
}

// Watches returns how many were open on the apiserver that ReadSizes asked.
func (c *Catalog) Watches() int { return c.census.Load().watches }
