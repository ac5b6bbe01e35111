package parse

import (
	"math/bits"
	"net/http"
	"slices"
	"strings"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// A Catalog knows the cluster's APIs.
type Catalog interface {
	ClusterScoped(schema.GroupResource) bool
	Aggregated(schema.GroupVersion) bool
}

// A Describer is the stage that says which requests load a collection, and
// which leave the apiserver for an aggregated one.
type Describer struct{ Catalog Catalog }

// Wrap puts the stage before next.
func (d Describer) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.Info.IsResourceRequest {
			req.Aggregated = d.Catalog.Aggregated(schema.GroupVersion{Group: req.Info.APIGroup, Version: req.Info.APIVersion})
		}
		if (req.Kind == exchange.List || req.Kind == exchange.Watch) && !req.Aggregated {
			req.Load = d.loadOf(req)
		}
		next(w, req)
	}
}

// loadOf returns nil for a watch that resumes.
func (d Describer) loadOf(req *exchange.Request) *exchange.Load {
	var options metainternal.ListOptions
	if metascheme.ParameterCodec.DecodeParameters(req.URL.Query(), metav1.SchemeGroupVersion, &options) != nil {
		options = metainternal.ListOptions{} // should the apiserver accept it after all, assume the worst
	}
	if options.FieldSelector == nil {
		options.FieldSelector = fields.Everything()
	}
	if options.LabelSelector == nil {
		options.LabelSelector = labels.Everything()
	}
	load := &exchange.Load{
		Shape: exchange.Shape{
			Verb: req.Info.Verb, Group: exchange.Clip(req.Info.APIGroup), Resource: exchange.Clip(req.Info.Resource),
			Scope: d.scopeOf(req, options.FieldSelector), Selectors: exchange.Clip(selectorsOf(&options)),
		},
		Rank:       exchange.FirstLoad,
		Consistent: options.ResourceVersion == "" && options.Continue == "",
	}
	if req.Kind == exchange.Watch {
		// A watch reads its version as a number, so "00" is zero too.
		fromAnyVersion := strings.Trim(options.ResourceVersion, "0") == ""
		if options.SendInitialEvents != nil {
			load.EndsWithBookmark = options.AllowWatchBookmarks
			fromAnyVersion = *options.SendInitialEvents
		}
		if !fromAnyVersion {
			return nil
		}
		return load
	}
	paged := options.Limit > 0 && (options.ResourceVersion != "0" || options.Continue != "")
	if paged {
		load.Shape.PageSize = 1 << min(bits.Len64(uint64(options.Limit-1)), 40)
	}
	if paged && options.Continue != "" {
		load.Rank = exchange.Continuation
	}
	load.Pinned = options.Continue != "" || options.ResourceVersionMatch == metav1.ResourceVersionMatchExact ||
		paged && options.ResourceVersion != "" && options.ResourceVersionMatch == ""
	return load
}

func (d Describer) scopeOf(req *exchange.Request, selector fields.Selector) exchange.Scope {
	info := req.Info
	resource := schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}
	name, _ := selector.RequiresExactMatch("metadata.name")
	node, _ := selector.RequiresExactMatch("spec.nodeName")
	switch {
	case (name != "" || info.Name != "") && (info.Namespace != "" || d.Catalog.ClusterScoped(resource)):
		return exchange.ObjectScope
	case node != "" && resource == schema.GroupResource{Resource: "pods"}:
		return exchange.NodeScope
	case info.Namespace != "":
		return exchange.NamespaceScope
	default:
		return exchange.ClusterScope
	}
}

func selectorsOf(options *metainternal.ListOptions) string {
	var terms []string
	for _, term := range options.FieldSelector.Requirements() {
		terms = append(terms, "field "+term.Field+" "+string(term.Operator))
	}
	requirements, _ := options.LabelSelector.Requirements()
	for _, term := range requirements {
		terms = append(terms, "label "+term.Key()+" "+string(term.Operator()))
	}
	if options.ShardSelector != "" {
		terms = append(terms, "shard")
	}
	slices.Sort(terms)
	return strings.Join(slices.Compact(terms), "; ")
}
