package load

import (
	"context"
	"fmt"
	"net/url"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
)

// pageSize is what informers ask for.
const pageSize = "500"

// NodeInformers returns client-go's own informers, with its defaults, for all
// Services and for the pods of one node.
func (c *Client) NodeInformers(node string) (services, pods cache.SharedInformer) {
	informer := func(resource string, example runtime.Object, selector fields.Selector) cache.SharedInformer {
		source := cache.NewListWatchFromClient(c.api.CoreV1().RESTClient(), resource, metav1.NamespaceAll, selector)
		return cache.NewSharedInformer(source, example, 0)
	}
	return informer("services", &corev1.Service{}, fields.Everything()),
		informer("pods", &corev1.Pod{}, fields.OneTermEqualSelector("spec.nodeName", node))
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

// AllPodsInformer returns client-go's own informer, with its defaults. It decodes
// every pod, and then keeps only a stub.
func (c *Client) AllPodsInformer(stubs *Stubs) (cache.SharedInformer, error) {
	source := cache.NewListWatchFromClient(c.api.CoreV1().RESTClient(), "pods", metav1.NamespaceAll, fields.Everything())
	informer := cache.NewSharedInformer(source, &corev1.Pod{}, 0)
	return informer, informer.SetTransform(stubs.replace)
}

// A Collection is all objects of one kind that a field selector matches.
type Collection struct {
	Path          string
	FieldSelector string // all objects if empty
}

// LoadEveryWay loads a collection in each of the four ways that informers do:
// from the watch cache, in pages, from a known version, and as a stream.
func (c *Client) LoadEveryWay(ctx context.Context, of Collection) error {
	list := func(query string, streaming bool) error {
		if of.FieldSelector != "" {
			query += "&fieldSelector=" + url.QueryEscape(of.FieldSelector)
		}
		if _, err := c.List(ctx, List{Path: of.Path + "?" + query, Protobuf: true, Streaming: streaming}); err != nil {
			return fmt.Errorf("load %s?%s: %w", of.Path, query, err)
		}
		return nil
	}
	if err := list("limit="+pageSize+"&resourceVersion=0", false); err != nil {
		return err
	}
	version, err := c.listPages(ctx, of)
	if err != nil {
		return fmt.Errorf("load %s in pages: %w", of.Path, err)
	}
	if err := list("resourceVersion="+version, false); err != nil {
		return err
	}
	return list(StreamingQuery, true)
}

func (c *Client) listPages(ctx context.Context, of Collection) (version string, err error) {
	options := metav1.ListOptions{FieldSelector: of.FieldSelector}
	for {
		answer, err := c.api.CoreV1().RESTClient().Get().AbsPath(of.Path).
			VersionedParams(&options, scheme.ParameterCodec).Param("limit", pageSize).Do(ctx).Get()
		if err != nil {
			return "", err
		}
		page, err := meta.ListAccessor(answer)
		if err != nil {
			return "", err
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}
