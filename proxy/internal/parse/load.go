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

// maxShapeText bounds each part of a shape, since shapes are kept in tables.
const maxShapeText = 256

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
			Verb: req.Info.Verb, Group: keep(req.Info.APIGroup), Resource: keep(req.Info.Resource),
			Scope: d.scopeOf(req, options.FieldSelector), Selectors: keep(selectorsOf(&options)),
		},
		Rank:       exchange.FirstLoad,
		Consistent: options.ResourceVersion == "" && options.Continue == "",
	}
	// The apiserver reads a version as a number, so "00" is zero too.
	fromAnyVersion := strings.Trim(options.ResourceVersion, "0") == ""
	if req.Kind == exchange.Watch {
		if options.SendInitialEvents != nil {
			load.EndsWithBookmark = options.AllowWatchBookmarks
			fromAnyVersion = *options.SendInitialEvents
		}
		if !fromAnyVersion {
			return nil
		}
		return load
	}
	if options.Continue != "" {
		load.Rank = exchange.Continuation
	}
	if limitIgnored := fromAnyVersion && options.ResourceVersion != ""; options.Limit > 0 && !limitIgnored {
		load.Shape.PageSize = 1 << min(bits.Len64(uint64(options.Limit-1)), 40)
	}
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
	slices.Sort(terms)
	return strings.Join(slices.Compact(terms), "; ")
}

// keep copies text, so that a table does not hold on to a whole request line.
func keep(text string) string { return strings.Clone(text[:min(len(text), maxShapeText)]) }
