package policycheck

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// What client-go's types do not tell.
var (
	otherKinds = []schema.GroupVersionKind{
		{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"},
		{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"},
	}
	// These are the bodies of subresources, or are never served.
	noResources  = []string{"Eviction", "Scale", "TokenRequest", "RangeAllocation"}
	subresources = map[string]string{
		"pods":                       "attach binding ephemeralcontainers eviction exec log portforward proxy resize",
		"nodes":                      "proxy",
		"services":                   "proxy",
		"namespaces":                 "finalize",
		"serviceaccounts":            "token",
		"certificatesigningrequests": "approval",
		"deployments":                "scale",
		"replicasets":                "scale",
		"replicationcontrollers":     "scale",
		"statefulsets":               "scale",
	}
	shortNames = map[string]string{
		"certificatesigningrequests": "csr", "configmaps": "cm", "cronjobs": "cj", "customresourcedefinitions": "crd crds",
		"daemonsets": "ds", "deployments": "deploy", "endpoints": "ep", "events": "ev", "horizontalpodautoscalers": "hpa",
		"ingresses": "ing", "namespaces": "ns", "networkpolicies": "netpol", "nodes": "no", "persistentvolumeclaims": "pvc",
		"persistentvolumes": "pv", "poddisruptionbudgets": "pdb", "pods": "po", "replicasets": "rs", "resourcequotas": "quota",
		"serviceaccounts": "sa", "services": "svc", "statefulsets": "sts", "storageclasses": "sc",
	}
)

// builtIn stands in for discovery. It does not say which resources have namespaces.
var builtIn = sync.OnceValue(func() (lists []*metav1.APIResourceList) {
	kinds := slices.Clone(otherKinds)
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		// The group "extensions" has not been served for years.
		if reflect.PointerTo(goType).Implements(reflect.TypeFor[metav1.Object]()) && kind.Group != "extensions" && !slices.Contains(noResources, kind.Kind) {
			kinds = append(kinds, kind)
		}
	}
	for _, kind := range kinds {
		plural, singular := meta.UnsafeGuessKindToResource(kind)
		resources := []metav1.APIResource{{
			Name: plural.Resource, SingularName: singular.Resource, ShortNames: strings.Fields(shortNames[plural.Resource]), Namespaced: true,
		}}
		for subresource := range strings.FieldsSeq("status " + subresources[plural.Resource]) {
			resources = append(resources, metav1.APIResource{Name: plural.Resource + "/" + subresource, Namespaced: true})
		}
		lists = append(lists, &metav1.APIResourceList{GroupVersion: kind.GroupVersion().String(), APIResources: resources})
	}
	return lists
})
