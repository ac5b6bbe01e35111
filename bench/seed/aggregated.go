package seed

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
)

// An ExternalName is the one kind of Service that may lead to loopback.
const aggregatedManifest = `
apiVersion: v1
kind: Service
metadata: {name: %[6]s, namespace: default}
spec: {type: ExternalName, externalName: "%[3]s"}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: %[2]s.%[1]s}
spec:
  group: %[1]s
  version: %[2]s
  groupPriorityMinimum: 1000
  versionPriority: 10
  service: {name: %[6]s, namespace: default, port: %[4]d}
  caBundle: %[5]s
`

// AggregatedAPI has the apiserver pass the requests for one resource to handler.
func (c *Cluster) AggregatedAPI(ctx context.Context, resource schema.GroupVersionResource, kind string, handler http.Handler) error {
	root := "/apis/" + resource.GroupVersion().String()
	mux := http.NewServeMux()
	mux.Handle(root+"/", handler)
	mux.HandleFunc("GET "+root, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(w).Encode(metav1.APIResourceList{ // the apiserver asks again
			TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
			GroupVersion: resource.GroupVersion().String(),
			APIResources: []metav1.APIResource{{Name: resource.Resource, Kind: kind, Namespaced: true, Verbs: metav1.Verbs{"create", "get"}}},
		})
	})
	service := strings.ReplaceAll(resource.Group, ".", "-")
	backend, err := c.startBackend(mux, service+".default.svc")
	if err != nil {
		return err
	}
	err = c.cp.Apply(ctx, fmt.Appendf(nil, aggregatedManifest, resource.Group, resource.Version,
		backend.address().IP, backend.address().Port, base64.StdEncoding.EncodeToString(c.cp.ServingCA.CertPEM), service))
	if err == nil {
		err = c.awaitPath(ctx, root)
	}
	if err != nil {
		return fmt.Errorf("seed the aggregated API %s: %w", resource.GroupVersion(), err)
	}
	return nil
}

// awaitPath waits until the apiserver serves an API that was just registered.
func (c *Cluster) awaitPath(ctx context.Context, path string) error {
	var last error
	if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		last = c.cp.Client.Discovery().RESTClient().Get().AbsPath(path).Do(ctx).Error()
		return last == nil, nil
	}); err != nil {
		return fmt.Errorf("wait for %s: %w (last attempt: %w)", path, err, last)
	}
	return nil
}
