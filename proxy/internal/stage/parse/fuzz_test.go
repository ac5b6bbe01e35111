package parse

import (
	"cmp"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"testing"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"seawall.dev/seawall/proxy/internal/exchange"
)

type emptyCatalog struct{}

func (emptyCatalog) ClusterScoped(schema.GroupResource) bool { return false }
func (emptyCatalog) Aggregated(schema.GroupVersion) bool     { return false }

func FuzzClassificationAgreesWithTheLibrary(f *testing.F) {
	for _, target := range []string{
		"/api/v1/pods?watch=no&resourceVersion=00", "/api/v1/watch/pods", "/api/v1%2Fpods?limit=1;x=2", "/api/v1/pods/?watch=0&watch=1",
		"/api/v1/pods?watch=1&sendInitialEvents=true&resourceVersion=7", "/api/v1/pods?fieldSelector=spec.nodeName%3Dn&limit=5",
		"/api/v1/namespaces/a/pods?fieldSelector=metadata.name%3Db", "/api/v1/namespaces/a/pods/b/exec", "/api/v1/proxy/nodes/n",
		"/apis/authentication.k8s.io/v1/tokenreviews", "/readyz/etcd", "//api",
	} {
		f.Add(target, uint8(0))
		f.Add(target, uint8(2))
	}
	methods := []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions}
	library := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}
	f.Fuzz(func(t *testing.T, target string, method uint8) {
		parsed, err := url.ParseRequestURI(target)
		if err != nil {
			return
		}
		r := &http.Request{Method: methods[int(method)%len(methods)], URL: parsed, Header: http.Header{}}
		info, _ := library.NewRequestInfo(r)
		info.Parts = nil
		req := Request(r)
		Describer{emptyCatalog{}}.Describe(req)

		reads := r.Method == http.MethodGet || r.Method == http.MethodHead
		if !reads && req.Kind != exchange.Review && req.Repeatable() {
			t.Errorf("%s %s may be sent twice", r.Method, target)
		}
		if !reads || !info.IsResourceRequest {
			return
		}
		if req.Kind != exchange.Stream && (req.Kind == exchange.Watch) != (info.Verb == "watch") || !reflect.DeepEqual(req.Info, info) {
			t.Errorf("%s is a %s and %+v, but %+v to the library", target, req.Kind, req.Info, info)
		}
		var options metainternal.ListOptions
		if req.Kind == exchange.Stream || metascheme.ParameterCodec.DecodeParameters(parsed.Query(), metav1.SchemeGroupVersion, &options) != nil {
			return
		}
		version, err := strconv.ParseUint(cmp.Or(options.ResourceVersion, "0"), 10, 64)
		replays := version == 0
		if options.SendInitialEvents != nil {
			replays = *options.SendInitialEvents
		}
		if loads := info.Verb == "list" || info.Verb == "watch" && replays; err == nil && loads != (req.Load != nil) {
			t.Errorf("%s returns a collection: %v, but its load is %v", target, loads, req.Load)
		}
	})
}
