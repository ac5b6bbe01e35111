package mirror

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/storage"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/follow"
	"seawall.dev/seawall/proxy/internal/mirror/store"
)

// A freshness is what a client is promised of the state that it gets.
type freshness uint8

const (
	// latest has every write that was acknowledged before the request.
	latest freshness = iota
	// recent is any state, at the query's revision or later.
	recent
	// exact is the state at the query's revision.
	exact
	// resumed is no state, but the events after the query's revision.
	resumed
)

// A query is a request that the mirror understands in full.
type query struct {
	key                copies.Key
	metadataOnly, gzip bool
	selector           store.Selector
	// namespaced says that it makes sense only for a resource that has namespaces.
	namespaced bool
	freshness  freshness
	revision   int64

	// withdrawn says that it has given up its place in the apiserver's queue, and counted that it
	// has been added to its copy's demand. direct says that no copy would answer it sooner.
	withdrawn, counted, direct bool

	// Only for a LIST. from is the least key.
	limit int64
	from  string

	// Only for a watch. A zero timeout leaves it to the server.
	watch, bookmarks, needsWatchList, streamingList bool
	timeout                                         time.Duration
}

var knownParameters = []string{
	"allowWatchBookmarks", "continue", "fieldSelector", "labelSelector", "limit", "resourceVersion", "resourceVersionMatch",
	"sendInitialEvents", "timeout", "timeoutSeconds", "watch",
}

// queryOf returns the query, or else why the apiserver must read the request. So every
// error is the apiserver's own.
func queryOf(req *exchange.Request) (*query, exchange.Reason) {
	info := req.Info
	q := &query{watch: req.Kind == exchange.Watch}
	q.key.Resource = schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}
	options := optionsOf(req)
	switch {
	case options == nil, options.Watch != q.watch, !plainRead(req, q.key.Resource):
		return nil, byParameter
	case !q.negotiate(req):
		return nil, byFormat
	case !q.selectBy(info.Namespace, options):
		return nil, bySelector
	case q.watch && !q.startAt(options), !q.watch && !q.readAt(options):
		return nil, byParameter
	}
	// The key outlives the request.
	q.key.Resource = schema.GroupVersionResource{Group: strings.Clone(info.APIGroup), Version: strings.Clone(info.APIVersion), Resource: strings.Clone(info.Resource)}
	return q, ""
}

func isName(text string) bool { return len(validation.IsDNS1123Label(text)) == 0 }

func plainRead(req *exchange.Request, resource schema.GroupVersionResource) bool {
	namespace := req.Info.Namespace
	return req.Method == http.MethodGet && req.ContentLength == 0 && isName(resource.Resource) && (namespace == "" || isName(namespace)) &&
		req.URL.RawPath == "" && req.URL.Path == follow.CollectionPath(resource, namespace)
}

// optionsOf returns nil unless the apiserver would take all of the query.
func optionsOf(req *exchange.Request) *metainternal.ListOptions {
	// Each read is recorded with its query, in a backlog that all share.
	const mostQueryBytes = 4 << 10
	if len(req.URL.RawQuery) > mostQueryBytes {
		return nil
	}
	parameters, err := url.ParseQuery(req.URL.RawQuery)
	if timeout := parameters.Get("timeout"); err == nil && timeout != "" {
		_, err = time.ParseDuration(timeout)
	}
	for name, values := range parameters {
		if len(values) > 1 || !slices.Contains(knownParameters, name) {
			return nil
		}
	}
	options := &metainternal.ListOptions{LabelSelector: store.Everything.Labels, FieldSelector: store.Everything.Fields}
	if err != nil || metascheme.ParameterCodec.DecodeParameters(parameters, metav1.SchemeGroupVersion, options) != nil ||
		len(metavalidation.ValidateListOptions(options, true)) > 0 {
		return nil
	}
	return options
}

func (q *query) selectBy(namespace string, options *metainternal.ListOptions) (understood bool) {
	q.selector = store.Selector{Namespace: namespace, Labels: options.LabelSelector, Fields: options.FieldSelector}
	q.namespaced = namespace != ""
	// Every object may be held against every term, on seawall's few processors.
	const mostTerms, mostBytes = 16, 2048
	byField := options.FieldSelector.Requirements()
	byLabel, _ := options.LabelSelector.Requirements()
	if len(byField)+len(byLabel) > mostTerms || len(options.LabelSelector.String()) > mostBytes {
		return false
	}
	for _, term := range byField {
		switch term.Field {
		case store.NameField:
		case store.NamespaceField:
			q.namespaced = true
		case store.NodeField, store.PhaseField:
			if q.key.Resource != (schema.GroupVersionResource{Version: "v1", Resource: "pods"}) {
				return false
			}
		default:
			return false
		}
	}
	if selected, ok := options.FieldSelector.RequiresExactMatch(store.NamespaceField); ok && namespace == "" && isName(selected) {
		q.selector.Namespace = selected
		// A continue token is relative to the range that is read, and the apiserver may or
		// may not narrow its own by this selector.
		return q.watch || options.Continue == "" && (options.Limit <= 0 || options.ResourceVersion == "0")
	}
	return true
}

// readRevision takes only a number as the apiserver writes it.
func (q *query) readRevision(version string) (understood bool) {
	if version == "" {
		return true
	}
	q.freshness = recent
	q.revision, _ = strconv.ParseInt(version, 10, 64)
	return q.revision >= 0 && strconv.FormatInt(q.revision, 10) == version
}

func (q *query) readAt(options *metainternal.ListOptions) (understood bool) {
	q.limit = max(options.Limit, 0)
	if options.Continue != "" {
		from, revision, err := storage.DecodeContinue(options.Continue, q.selector.Prefix())
		_, byName := q.selector.Fields.RequiresExactMatch(store.NameField)
		q.freshness, q.revision, q.from = exact, revision, from
		return err == nil && revision > 0 && options.ResourceVersion == "" && !byName
	}
	switch {
	case !q.readRevision(options.ResourceVersion):
		return false
	case options.ResourceVersion == "0":
		q.limit = 0 // as the watch cache has it
	case options.ResourceVersionMatch == metav1.ResourceVersionMatchExact, q.revision > 0 && q.limit > 0 && options.ResourceVersionMatch == "":
		q.freshness = exact
	}
	return true
}

func (q *query) startAt(options *metainternal.ListOptions) (understood bool) {
	if seconds := options.TimeoutSeconds; seconds != nil {
		if *seconds < 0 {
			return false
		}
		q.timeout = time.Duration(min(*seconds, int64(longestWatch/time.Second))) * time.Second
	}
	if !q.readRevision(options.ResourceVersion) || options.Continue != "" {
		return false
	}
	q.bookmarks, q.needsWatchList = options.AllowWatchBookmarks, options.SendInitialEvents != nil
	switch replay := options.SendInitialEvents; {
	case replay != nil && *replay:
		q.streamingList = true
	case q.revision > 0:
		q.freshness = resumed
	case replay != nil:
		return false // it starts at a present that only the apiserver knows
	}
	return true
}

// resumable reports whether the client watches as an informer does, and so resumes when its
// watch ends early.
func (q *query) resumable() bool { return q.timeout > 0 && q.bookmarks }

func (q *query) selectsAll() bool { return q.selector.Labels.Empty() && q.selector.Fields.Empty() }
