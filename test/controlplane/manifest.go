package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/restmapper"
)

// Apply applies every document of a YAML manifest, server-side and as Admin.
// Use WaitForAccess before relying on any RBAC in it.
func (cp *ControlPlane) Apply(ctx context.Context, manifest []byte) error {
	client, err := dynamic.NewForConfigAndClient(cp.Direct().Config(cp.Admin), cp.APIServers[0].adminHTTP)
	if err != nil {
		return err
	}
	groups, err := restmapper.GetAPIGroupResources(cp.Client.Discovery())
	if err != nil {
		return err
	}
	mapper := restmapper.NewDiscoveryRESTMapper(groups)
	documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest))
	for {
		var object unstructured.Unstructured
		err := documents.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("parse the manifest: %w", err)
		}
		if len(object.Object) == 0 {
			continue
		}
		if err := applyObject(ctx, client, mapper, &object); err != nil {
			return fmt.Errorf("apply %s %s: %w", object.GetKind(), object.GetName(), err)
		}
	}
}

func applyObject(ctx context.Context, client dynamic.Interface, mapper meta.RESTMapper, object *unstructured.Unstructured) error {
	kind := object.GroupVersionKind()
	mapping, err := mapper.RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return err
	}
	var namespace string
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		namespace = cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
	}
	_, err = client.Resource(mapping.Resource).Namespace(namespace).
		Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "bench", Force: true})
	return err
}

// WaitForAccess waits until every apiserver allows user the access, which
// happens a moment after the RBAC that grants it is stored. They must all be
// running, and each attempt counts as a SubjectAccessReview in their metrics.
func (cp *ControlPlane) WaitForAccess(ctx context.Context, user string, access authorizationv1.ResourceAttributes) error {
	review := &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &access},
	}
	what := fmt.Sprintf("%s to be allowed to %s %s", user, access.Verb, access.Resource)
	return waitFor(ctx, what, func(ctx context.Context) error {
		for _, server := range cp.APIServers {
			answer, err := server.admin.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
			if err != nil {
				return err
			}
			if !answer.Status.Allowed {
				return fmt.Errorf("%s does not allow it", server.process.name)
			}
		}
		return nil
	})
}
