// Package upstream keeps the connections to the apiservers and spreads requests
// over them.
//
// A forwarded request travels either with no certificate or with the front
// proxy's. Seawall's own identity is on other connections, which only its own
// requests use.
package upstream

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// An Upstream is one apiserver.
type Upstream struct {
	// Host is its host and port.
	Host  string
	Group string

	problem     atomic.Pointer[string] // nil while ready
	outstanding atomic.Int64
	requests    prometheus.Counter
}

// Ready reports whether the upstream passed its last health probe.
func (u *Upstream) Ready() bool { return u.problem.Load() == nil }

// Problem says why the upstream is not ready.
func (u *Upstream) Problem() string {
	if problem := u.problem.Load(); problem != nil {
		return *problem
	}
	return ""
}

// Outstanding counts the requests that it has yet to answer.
func (u *Upstream) Outstanding() int { return int(u.outstanding.Load()) }

// A Set is all the upstreams.
type Set struct {
	// OnChange is told when an upstream's readiness changes. Set it before Run.
	OnChange func(*Upstream)

	upstreams   []*Upstream
	groups      map[string][]*Upstream
	kubeconfig  func() *Kubeconfig
	certificate func() *tls.Certificate
	log         *slog.Logger

	transports atomic.Pointer[transports]
	rotation   atomic.Uint32
}

// ParseHosts checks upstream URLs and returns their hosts.
func ParseHosts(urls []string) ([]string, error) {
	var hosts []string
	for _, raw := range urls {
		parsed, err := url.Parse(raw)
		switch {
		case err != nil || parsed.Scheme != "https" || parsed.Hostname() == "":
			return nil, fmt.Errorf("%q is not of the form https://HOST[:PORT]", raw)
		case parsed.User != nil:
			return nil, fmt.Errorf("%q may not hold a user or password", parsed.Redacted())
		case parsed.Path != "" && parsed.Path != "/" || parsed.RawQuery != "" || parsed.Fragment != "":
			return nil, fmt.Errorf("%q may not have a path or query", raw)
		case slices.Contains(hosts, parsed.Host):
			return nil, fmt.Errorf("%q is listed twice", raw)
		}
		hosts = append(hosts, parsed.Host)
	}
	return hosts, nil
}

// NewSet returns upstreams that count as ready until a probe says otherwise.
// certificate returns the front proxy's, or nil in tokens-only mode.
func NewSet(groups map[string][]string, kubeconfig func() *Kubeconfig, certificate func() *tls.Certificate,
	log *slog.Logger, registry prometheus.Registerer,
) *Set {
	s := &Set{kubeconfig: kubeconfig, certificate: certificate, log: log, groups: map[string][]*Upstream{}}
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		for _, host := range groups[group] {
			labels := prometheus.Labels{"upstream": host}
			u := &Upstream{Host: host, Group: group, requests: promauto.With(registry).NewCounter(prometheus.CounterOpts{
				Name: "seawall_upstream_requests_total", ConstLabels: labels,
				Help: "Requests sent to an apiserver, health probes aside.",
			})}
			promauto.With(registry).NewGaugeFunc(prometheus.GaugeOpts{
				Name: "seawall_upstream_ready", ConstLabels: labels,
				Help: "1 while an apiserver passes its health probe.",
			}, func() float64 {
				if u.Ready() {
					return 1
				}
				return 0
			})
			s.upstreams, s.groups[group] = append(s.upstreams, u), append(s.groups[group], u)
		}
	}
	return s
}

// All returns the upstreams. The slice is read only.
func (s *Set) All() []*Upstream { return s.upstreams }

// Groups returns the groups' names, sorted.
func (s *Set) Groups() []string { return slices.Sorted(maps.Keys(s.groups)) }

// In returns a group's upstreams. The slice is read only.
func (s *Set) In(group string) []*Upstream { return s.groups[group] }

// Down reports whether no upstream is ready.
func (s *Set) Down() bool { return !slices.ContainsFunc(s.upstreams, (*Upstream).Ready) }

// Forward sends a caller's request, whose URL it completes, to an upstream.
func (s *Set) Forward(r *http.Request, route Route) (*http.Response, error) {
	if route.FrontProxy {
		return s.send(r, s.groups[route.Group], route.Upstream, s.current().frontProxy[route.Lane])
	}
	return s.send(r, s.groups[route.Group], route.Upstream, s.current().bare[route.Lane])
}

// send moves on to another upstream when one cannot be dialled.
func (s *Set) send(r *http.Request, among []*Upstream, preferred string, transport http.RoundTripper) (*http.Response, error) {
	var tried []*Upstream
	for {
		u := s.pick(among, preferred, tried)
		r.URL.Scheme, r.URL.Host = "https", u.Host
		u.requests.Inc()
		u.outstanding.Add(1)
		response, err := transport.RoundTrip(r)
		u.outstanding.Add(-1)
		if !NeverSent(err) || r.Context().Err() != nil {
			return response, err
		}
		s.setReady(u, err)
		if tried = append(tried, u); len(tried) == len(among) || r.Body != nil && r.GetBody == nil {
			return nil, err
		}
		r = r.Clone(r.Context())
		if r.Body != nil {
			if r.Body, err = r.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// pick prefers ready upstreams, then the fewest unanswered requests. It picks
// an unready one when there is no other, since slow is not dead.
func (s *Set) pick(among []*Upstream, preferred string, except []*Upstream) *Upstream {
	var best *Upstream
	start := int(s.rotation.Add(1) % uint32(len(among)))
	for i := range among {
		u := among[(start+i)%len(among)]
		switch {
		case slices.Contains(except, u):
		case u.Host == preferred:
			return u
		case best == nil, u.Ready() && !best.Ready(),
			u.Ready() == best.Ready() && u.outstanding.Load() < best.outstanding.Load():
			best = u
		}
	}
	return best
}

// NeverSent reports whether err proves that a request reached no apiserver.
func NeverSent(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return true
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// Own returns a client configuration for seawall's own requests to any upstream.
func (s *Set) Own() *rest.Config {
	return ownConfig(s.upstreams[0], func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Host = ""
		return s.send(r, s.upstreams, "", s.current().kubeconfig.own)
	})
}

// OwnAt returns a client configuration for seawall's own requests to u alone.
func (s *Set) OwnAt(u *Upstream) *rest.Config {
	return ownConfig(u, func(r *http.Request) (*http.Response, error) {
		return s.current().kubeconfig.own.RoundTrip(r)
	})
}

func ownConfig(u *Upstream, transport roundTripper) *rest.Config {
	return &rest.Config{
		Host:          "https://" + u.Host,
		Transport:     transport,
		UserAgent:     "seawall",
		QPS:           -1, // each user of these clients has its own bound
		ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	}
}
