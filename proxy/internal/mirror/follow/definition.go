package follow

import (
	"context"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/proxy/internal/apiserver/reflector"
)

// Definitions is the resource of CustomResourceDefinitions.
var Definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// BuiltIn reports whether an API is known to be Kubernetes' own, and so to have protobuf.
func BuiltIn(api schema.GroupVersion) bool { return scheme.Scheme.IsVersionRegistered(api) }

// A definition is one state of a CRD's spec. A new default or a pruned field changes every
// object as it is read, with no event.
type definition struct {
	uid        types.UID
	generation int64
}

func definitionOf(crd *metav1.PartialObjectMetadata) definition {
	return definition{crd.UID, crd.Generation}
}

// readDefinition returns nil for a resource that has none.
func (c *Copy) readDefinition(ctx context.Context, a Apiserver) (*definition, error) {
	// By a LIST, which shows that it may be followed too.
	found, err := getJSON[metav1.PartialObjectMetadataList](ctx, a, CollectionPath(Definitions, ""), url.Values{"fieldSelector": {c.definitionSelector()}},
		"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
	if len(found.Items) == 0 {
		return nil, err
	}
	return new(definitionOf(&found.Items[0])), err
}

func (c *Copy) definitionSelector() string {
	return byName(c.config.Resource.GroupResource().String())
}

func (c *Copy) followDefinition(ctx context.Context, end context.CancelCauseFunc) {
	compare := func(crd *metav1.PartialObjectMetadata) {
		if definitionOf(crd) != *c.definition {
			end(ErrRedefined)
		}
	}
	client := metadata.NewForConfigOrDie(&rest.Config{Host: "https://apiserver", UserAgent: "seawall-mirror", Transport: inUse{c}})
	reflector.Follow(ctx, client.Resource(Definitions), reflector.Feed[metav1.PartialObjectMetadata]{
		Name:          Definitions.Resource,
		FieldSelector: c.definitionSelector(),
		Changed:       compare,
		Deleted:       func(*metav1.PartialObjectMetadata) { end(ErrRedefined) },
		Loaded: func(found []*metav1.PartialObjectMetadata) {
			if len(found) == 0 {
				end(ErrRedefined)
				return
			}
			compare(found[0])
		},
	})
}

// inUse sends requests to the copy's apiserver of the moment.
type inUse struct{ copy *Copy }

func (u inUse) RoundTrip(r *http.Request) (*http.Response, error) {
	a, err := u.copy.apiserver()
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.URL.Host, r.Host = a.Host, ""
	return a.Transport.RoundTrip(r)
}
