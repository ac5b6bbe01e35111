package e2e

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"seawall.dev/seawall/test/controlplane"
)

func TestWatchEventsAreFlushedAtOnce(t *testing.T) {
	for name, p := range protocols {
		t.Run(name, func(t *testing.T) {
			namespace := newNamespace(t, shared)
			c := connectOver(t, p, sharedSeawall.Endpoint, shared.Admin)
			list := configMapsPath(namespace)
			var watches []openWatch
			for _, path := range []string{
				list + "?watch=true", list + "?watch=", list + "?watch=no", list + "?watch=1&watch=0",
				"/api/v1/watch/namespaces/" + namespace + "/configmaps",
			} {
				watches = append(watches, c.watch(t, path))
			}
			// Each event happens only after the last arrived, so buffering would hang.
			for _, name := range []string{"first", "second"} {
				createConfigMap(t, shared, namespace, name, "")
				for _, watch := range watches {
					watch.expectAdded(t, name)
				}
			}
		})
	}
}

func TestStreamingList(t *testing.T) {
	namespace := newNamespace(t, shared)
	createConfigMap(t, shared, namespace, "before", "")
	watch := connect(t, sharedSeawall.Endpoint, shared.Admin).watch(t, configMapsPath(namespace)+
		"?watch=true&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan")
	watch.expectAdded(t, "before")
	event, err := watch.next()
	if err != nil || event.Type != "BOOKMARK" || event.Object.Annotations[metav1.InitialEventsAnnotationKey] != "true" {
		t.Errorf("after the initial events came %+v, %v; want the bookmark that ends them", event, err)
	}
}

// An informer follows a namespace's ConfigMaps with client-go's defaults.
type informer struct {
	namespace string
	store     cache.Store

	lists, streamingLists atomic.Int64
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func startInformer(t *testing.T, at controlplane.Endpoint, id controlplane.Identity, mediaType, namespace string) *informer {
	t.Helper()
	i := &informer{namespace: namespace}
	config := at.Config(id)
	config.ContentType = mediaType
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripperFunc(func(r *http.Request) (*http.Response, error) {
			if query := r.URL.Query(); query.Has("sendInitialEvents") {
				i.streamingLists.Add(1)
			} else if !query.Has("watch") {
				i.lists.Add(1)
			}
			return next.RoundTrip(r)
		})
	})
	clientset, err := kubernetes.NewForConfig(config)
	check(t, err)
	configMaps := coreinformers.NewConfigMapInformer(clientset, namespace, 0, nil)
	i.store = configMaps.GetStore()
	go configMaps.RunWithContext(t.Context())
	if !cache.WaitForCacheSync(patientContext(t).Done(), configMaps.HasSynced) {
		t.Fatal("the informer did not sync")
	}
	return i
}

func (i *informer) waitUntilHas(t *testing.T, name string, want bool) {
	t.Helper()
	eventually(t, func() error {
		if _, has, _ := i.store.GetByKey(i.namespace + "/" + name); has != want {
			return fmt.Errorf("the informer has %s: %t, want %t", name, has, want)
		}
		return nil
	})
}

func (i *informer) expectOneLoad(t *testing.T) {
	t.Helper()
	if lists, streamed := i.lists.Load(), i.streamingLists.Load(); lists != 0 || streamed != 1 {
		t.Errorf("the informer made %d lists and %d streaming lists, want only one streaming list", lists, streamed)
	}
}

func TestInformer(t *testing.T) {
	for name, mediaType := range mediaTypes {
		t.Run(name, func(t *testing.T) {
			namespace := newNamespace(t, shared)
			createConfigMap(t, shared, namespace, "before", "")
			i := startInformer(t, sharedSeawall.Endpoint, shared.Admin, mediaType, namespace)
			i.waitUntilHas(t, "before", true)
			createConfigMap(t, shared, namespace, "after", "")
			i.waitUntilHas(t, "after", true)
			check(t, shared.Client.CoreV1().ConfigMaps(namespace).Delete(t.Context(), "before", metav1.DeleteOptions{}))
			i.waitUntilHas(t, "before", false)
			i.expectOneLoad(t)
		})
	}
}

var mediaTypes = map[string]string{"JSON": runtime.ContentTypeJSON, "protobuf": runtime.ContentTypeProtobuf}
