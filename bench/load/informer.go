package load

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// An Informer is client-go's own, with its defaults.
type Informer struct {
	cache.SharedInformer
	resource string
	// least is how many objects it must hold once synced, since a truncated load would sync too.
	least int
}

func (c *Client) informer(resource string, example runtime.Object, selector fields.Selector, least int) Informer {
	source := cache.NewListWatchFromClient(c.api.CoreV1().RESTClient(), resource, metav1.NamespaceAll, selector)
	return Informer{cache.NewSharedInformer(source, example, 0), resource, least}
}

// ServicesInformer must load at least so many Services.
func (c *Client) ServicesInformer(least int) Informer {
	return c.informer("services", &corev1.Service{}, fields.Everything(), least)
}

// NodePodsInformer must load at least so many pods of one node.
func (c *Client) NodePodsInformer(node string, least int) Informer {
	return c.informer("pods", &corev1.Pod{}, fields.OneTermEqualSelector("spec.nodeName", node), least)
}

// AllPodsInformer must load at least so many pods. It decodes each, and then keeps only a stub.
func (c *Client) AllPodsInformer(stubs *Stubs, least int) (Informer, error) {
	informer := c.informer("pods", &corev1.Pod{}, fields.Everything(), least)
	return informer, informer.SetTransform(stubs.replace)
}

// SyncTogether starts the informers of all clients at once, and returns when each client
// has synced or limit has passed. It records one outcome for each. They watch on until stop.
func SyncTogether(ctx context.Context, into *Recorder, limit time.Duration, clients [][]Informer) (stop func()) {
	watching, cancel := context.WithCancel(ctx)
	var running, starting sync.WaitGroup
	start := time.Now()
	for _, informers := range clients {
		for _, informer := range informers {
			running.Go(func() { informer.RunWithContext(watching) })
		}
		starting.Go(func() {
			into.MeasureWithin(ctx, start, limit, func(ctx context.Context) error { return awaitSync(ctx, informers) })
		})
	}
	starting.Wait()
	return func() {
		cancel()
		running.Wait()
	}
}

func awaitSync(ctx context.Context, informers []Informer) error {
	for _, informer := range informers {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-informer.HasSyncedChecker().Done():
		}
		if got := len(informer.GetStore().ListKeys()); got < informer.least {
			return fmt.Errorf("an informer synced with %d %s, want at least %d", got, informer.resource, informer.least)
		}
	}
	return nil
}

// Stubs stand in for pods in informers' stores, so that hundreds of informers fit
// in one process. The zero value is ready for concurrent use.
type Stubs struct{ byVersion sync.Map }

func (s *Stubs) replace(object any) (any, error) {
	pod, whole := object.(*corev1.Pod)
	if !whole {
		return object, nil
	}
	stub, known := s.byVersion.Load(pod.ResourceVersion)
	if !known {
		stub = &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion}}
		s.byVersion.Store(pod.ResourceVersion, stub)
	}
	return stub, nil
}
