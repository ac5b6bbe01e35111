// Package parse works out what a request asks, exactly as the apiserver will.
// It classifies the decoded path and never changes it.
package parse

import (
	"net/http"
	"net/netip"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"seawall.dev/seawall/proxy/internal/exchange"
)

var resolver = request.RequestInfoFactory{
	APIPrefixes:          sets.NewString("api", "apis"),
	GrouplessAPIPrefixes: sets.NewString("api"),
}

// Request starts the record of r.
func Request(r *http.Request) *exchange.Request {
	// A path such as /api/v1/watch fails yet yields a result. It is forwarded
	// all the same, so that the client gets the apiserver's own error.
	info, _ := resolver.NewRequestInfo(r)
	info.Parts = nil // nothing reads it, and it takes 16 bytes for each slash
	source, _ := netip.ParseAddrPort(r.RemoteAddr)
	return &exchange.Request{
		Request: r,
		Question: exchange.Question{
			Info:       info,
			Kind:       kindOf(r.Method, info),
			Creates:    opensPod(info),
			Source:     netip.AddrPortFrom(source.Addr().Unmap().WithZone(""), source.Port()),
			Arrived:    time.Now(),
			Connection: exchange.ConnectionOf(r.Context()),
		},
		Identity:  exchange.Identity{CallerLevel: exchange.Lowest},
		Placement: exchange.Placement{Level: exchange.Lowest, Group: exchange.DefaultGroup},
	}
}

func kindOf(method string, info *request.RequestInfo) exchange.Kind {
	reads := method == http.MethodGet || method == http.MethodHead
	switch {
	case isStream(info):
		return exchange.Stream
	case info.IsResourceRequest && info.Verb == "watch": // for a custom resource, /watch/ makes any method one
		return exchange.Watch
	case method == http.MethodPost && isReview(info):
		return exchange.Review
	case !reads:
		return exchange.Write
	case !info.IsResourceRequest && isProbe(info.Path):
		return exchange.Probe
	case info.Verb == "list":
		return exchange.List
	default:
		return exchange.Read
	}
}

func isStream(info *request.RequestInfo) bool {
	switch info.Subresource {
	case "attach", "exec", "log", "portforward", "proxy":
		return true
	}
	return info.Verb == "proxy"
}

// opensPod reports whether it is an exec, attach or port-forward by GET, as over
// WebSocket. By POST, the same is a create.
func opensPod(info *request.RequestInfo) bool {
	return info.Verb == "get" && info.APIGroup == "" && info.Resource == "pods" &&
		(info.Subresource == "exec" || info.Subresource == "attach" || info.Subresource == "portforward")
}

func isReview(info *request.RequestInfo) bool {
	return info.APIGroup == "authentication.k8s.io" && info.Resource == "tokenreviews" ||
		info.APIGroup == "authorization.k8s.io" && info.Resource == "subjectaccessreviews"
}

func isProbe(path string) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return first == "healthz" || first == "livez" || first == "readyz"
}
