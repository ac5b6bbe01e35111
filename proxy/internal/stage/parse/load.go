package parse

import (
	"maps"
	"math/bits"
	"slices"
	"strings"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// A Catalog knows the cluster's APIs.
type Catalog interface {
	ClusterScoped(schema.GroupResource) bool
	Aggregated(schema.GroupVersion) bool
}

// A Describer is the stage that says how much a request spans, whether it loads
// a collection, and whether it leaves the apiserver for an aggregated one.
type Describer struct{ Catalog Catalog }

// Describe completes the question of req.
func (d Describer) Describe(req *exchange.Request) {
	if !req.Info.IsResourceRequest {
		return
	}
	req.Aggregated = d.Catalog.Aggregated(schema.GroupVersion{Group: req.Info.APIGroup, Version: req.Info.APIVersion})
	if req.Kind != exchange.List && req.Kind != exchange.Watch && req.Info.Verb != "deletecollection" {
		req.Scope = exchange.ObjectScope
		return
	}
	options := listOptionsOf(req)
	req.SelectedName, _ = options.FieldSelector.RequiresExactMatch("metadata.name")
	req.Replays = req.Kind == exchange.Watch && replays(options)
	req.Scope = d.scopeOf(req, options.FieldSelector)
	var terms []string
	byField, byLabel := keys{}, keys{}
	for _, term := range options.FieldSelector.Requirements() {
		byField.add(term.Field, term.Operator)
		terms = append(terms, "field "+term.Field+" "+string(term.Operator))
	}
	requirements, _ := options.LabelSelector.Requirements()
	for _, term := range requirements {
		byLabel.add(term.Key(), term.Operator())
		terms = append(terms, "label "+term.Key()+" "+string(term.Operator()))
	}
	if req.TooManyKeys = len(byField)+len(byLabel) > exchange.MaxSelectorKeys; !req.TooManyKeys {
		req.FieldKeys, req.NegatedFieldKeys = byField.split()
		req.LabelKeys, req.NegatedLabelKeys = byLabel.split()
	}
	if options.ShardSelector != "" {
		terms = append(terms, "shard")
	}
	slices.Sort(terms)
	if (req.Kind == exchange.List || req.Replays) && !req.Aggregated {
		req.Load = loadOf(req, options, strings.Join(slices.Compact(terms), "; "))
	}
}

// keys says of each key of a selector whether any term narrows by it.
type keys map[string]bool

func (k keys) add(key string, operator selection.Operator) {
	k[key] = k[key] || operator != selection.NotEquals && operator != selection.NotIn && operator != selection.DoesNotExist
}

func (k keys) split() (all, negated []string) {
	all = slices.Sorted(maps.Keys(k))
	for _, key := range all {
		if !k[key] {
			negated = append(negated, key)
		}
	}
	return all, negated
}

func listOptionsOf(req *exchange.Request) *metainternal.ListOptions {
	options := new(metainternal.ListOptions)
	if metascheme.ParameterCodec.DecodeParameters(req.URL.Query(), metav1.SchemeGroupVersion, options) != nil {
		*options = metainternal.ListOptions{} // should the apiserver accept it after all, assume the worst
	}
	if options.FieldSelector == nil {
		options.FieldSelector = fields.Everything()
	}
	if options.LabelSelector == nil {
		options.LabelSelector = labels.Everything()
	}
	return options
}

func replays(options *metainternal.ListOptions) bool {
	if options.SendInitialEvents != nil {
		return *options.SendInitialEvents
	}
	// A watch reads its version as a number, so "00" is zero too.
	return strings.Trim(options.ResourceVersion, "0") == ""
}

func loadOf(req *exchange.Request, options *metainternal.ListOptions, selectors string) *exchange.Load {
	load := &exchange.Load{
		Shape: exchange.Shape{
			Verb: req.Info.Verb, Group: exchange.Clip(req.Info.APIGroup), Resource: exchange.Clip(req.Info.Resource),
			Scope: req.Scope, Selectors: exchange.Clip(selectors),
		},
		Rank:       exchange.FirstLoad,
		Consistent: options.ResourceVersion == "" && options.Continue == "",
	}
	if req.Replays {
		load.EndsWithBookmark = options.SendInitialEvents != nil && options.AllowWatchBookmarks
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
	node, _ := selector.RequiresExactMatch("spec.nodeName")
	switch {
	case (req.SelectedName != "" || info.Name != "") && (info.Namespace != "" || d.Catalog.ClusterScoped(resource)):
		return exchange.ObjectScope
	case node != "" && resource == schema.GroupResource{Resource: "pods"}:
		return exchange.NodeScope
	case info.Namespace != "":
		return exchange.NamespaceScope
	default:
		return exchange.ClusterScope
	}
}
