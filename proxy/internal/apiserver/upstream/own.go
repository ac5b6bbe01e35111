package upstream

import (
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/proxy/internal/exchange"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// Own returns a client configuration for seawall's own reads and reviews, to any
// upstream.
func (s *Set) Own() *rest.Config {
	return ownConfig("apiserver", func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Host = ""
		return s.Forward(r, Route{Class: own, Group: exchange.DefaultGroup, Level: exchange.Heartbeats, Cost: exchange.LightCost, Repeatable: true})
	})
}

// OwnAt returns a client configuration for seawall's own requests to u alone.
func (s *Set) OwnAt(u *Upstream) *rest.Config {
	return ownConfig(u.Host, func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header[exchange.HopHeader] = hop
		return s.transportsOf(u).own.RoundTrip(r)
	})
}

// OwnBulkAt is for seawall's own large LISTs. Over HTTP/1.1 they cost both ends less, and hold up no review.
func (s *Set) OwnBulkAt(u *Upstream) http.RoundTripper {
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header[exchange.HopHeader] = hop
		return s.transportsOf(u).ownBulk.RoundTrip(r)
	})
}

func ownConfig(host string, transport roundTripper) *rest.Config {
	return &rest.Config{
		Host:          "https://" + host,
		Transport:     transport,
		UserAgent:     "seawall",
		QPS:           -1, // each user of these clients has its own bound
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	}
}
