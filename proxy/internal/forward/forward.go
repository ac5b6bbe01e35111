// Package forward is the end of the chain: it sends a request upstream as its
// caller, and streams the answer back unchanged.
package forward

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/time/rate"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/frontproxy"
	"seawall.dev/seawall/proxy/internal/status"
	"seawall.dev/seawall/proxy/internal/upstream"
)

// Upstreams deliver requests.
type Upstreams interface {
	Forward(*http.Request, upstream.Route) (*http.Response, error)
}

// Headers control who a request says it is.
type Headers interface {
	Strip(http.Header)
	Assert(http.Header, *user.DefaultInfo) error
}

// A Forwarder is the last stage.
type Forwarder struct {
	upstreams Upstreams
	headers   Headers
	log       *slog.Logger
	logRate   rate.Sometimes
}

// New returns a forwarder.
func New(upstreams Upstreams, headers Headers, log *slog.Logger) *Forwarder {
	return &Forwarder{upstreams: upstreams, headers: headers, log: log, logRate: rate.Sometimes{Interval: 10 * time.Second}}
}

// ReverseProxy logs every client that leaves mid-response.
var silent = log.New(io.Discard, "", 0)

// Serve forwards req.
func (f *Forwarder) Serve(w http.ResponseWriter, req *exchange.Request) {
	r := req.Request
	// ReverseProxy would drop the headers that Connection names, credentials and
	// impersonation included, where the apiserver keeps them.
	if httpguts.HeaderValuesContainsToken(r.Header["Connection"], "Upgrade") {
		r.Header.Set("Connection", "Upgrade")
	} else {
		r.Header.Del("Connection")
	}
	t := &trip{Forwarder: f, req: req, client: w}
	proxy := httputil.ReverseProxy{
		Rewrite:        t.rewrite,
		Transport:      t,
		ModifyResponse: t.responded,
		ErrorHandler:   t.failed,
		BufferPool:     &buffers,
		ErrorLog:       silent,
	}
	proxy.ServeHTTP(w, r)
}

// A trip is one request's way upstream and back.
type trip struct {
	*Forwarder
	req     *exchange.Request
	client  http.ResponseWriter
	refusal *status.Refusal
}

// keptHeaders pass even though ReverseProxy drops them.
var keptHeaders = []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto"}

func (t *trip) rewrite(p *httputil.ProxyRequest) {
	in, out := p.In, p.Out
	out.URL.RawQuery = in.URL.RawQuery // ReverseProxy re-encodes odd queries
	for _, name := range keptHeaders {
		if values, ok := in.Header[name]; ok {
			out.Header[name] = values
		}
	}
	// The audit log believes these two.
	out.Header.Set("X-Forwarded-For", t.req.Source.Addr().String())
	out.Header.Del("X-Real-Ip")
	// Under their usual spelling, these let Go's transport repeat a write.
	for usual, lower := range map[string]string{"Idempotency-Key": "idempotency-key", "X-Idempotency-Key": "x-idempotency-key"} {
		if values, ok := out.Header[usual]; ok {
			delete(out.Header, usual)
			out.Header[lower] = values
		}
	}
	if payload := t.req.Payload; payload != nil {
		out.Header.Del("Expect") // already answered
		out.ContentLength, out.TransferEncoding, out.Body = int64(len(payload)), nil, nil
		if len(payload) > 0 {
			out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(payload)), nil }
			out.Body, _ = out.GetBody()
		}
	}
}

// RoundTrip sets the identity and picks the certificate in one place, so that
// the front proxy's is never presented with headers that seawall did not write.
func (t *trip) RoundTrip(out *http.Request) (*http.Response, error) {
	caller := t.req.Caller
	route := routeOf(t.req)
	t.req.Sending()
	if !route.FrontProxy {
		t.headers.Strip(out.Header)
		return t.upstreams.Forward(out, route)
	}
	if err := t.headers.Assert(out.Header, &caller.User); err != nil {
		t.refusal = frontproxy.Refusal(err)
		return nil, err
	}
	out.Header.Del("Authorization") // a certificate wins, and a token beside it must not be a fallback
	return t.upstreams.Forward(out, route)
}

func routeOf(req *exchange.Request) upstream.Route {
	return upstream.Route{
		FrontProxy: req.Caller.By == exchange.Certificate, Lane: laneOf(req), Group: req.Group, Upstream: req.Upstream,
		Kind: req.Kind, Level: req.Level, Cost: req.Cost(), Repeatable: req.Repeatable(),
		Unhindered: req.Level == exchange.BreakGlass || req.Kind == exchange.Probe || req.Observing,
	}
}

func laneOf(req *exchange.Request) upstream.Lane {
	switch {
	case req.Caller.By == exchange.Anonymous && req.Kind == exchange.Stream:
		return upstream.Tunnel
	case req.Caller.By == exchange.Anonymous:
		return upstream.Strangers
	case req.Upgrades(), req.ContentLength != 0 && req.Payload == nil:
		return upstream.Tunnel
	case req.Kind == exchange.List && req.Upstream != "":
		// Only a heavy seat fixes the upstream. Megabytes cost both ends less without
		// HTTP/2's frames, and the few seats need few connections.
		return upstream.Bulk
	case req.Kind == exchange.Watch, req.Kind == exchange.Stream:
		return upstream.Long
	default:
		return upstream.Short
	}
}

func (t *trip) responded(response *http.Response) error {
	if t.req.Kind == exchange.List && response.StatusCode == http.StatusOK {
		response.Body = fullReads{response.Body}
	}
	t.req.Responded(response)
	if response.StatusCode == http.StatusSwitchingProtocols || t.req.Kind == exchange.Stream {
		return nil
	}
	if t.req.Kind == exchange.Watch && response.StatusCode == http.StatusOK {
		response.Body = &endsCleanly{ReadCloser: response.Body, began: t.req.Arrived}
	}
	if !t.req.Observing && (response.ContentLength < 0 || response.ContentLength > neverBlocks) {
		response.Body = &stallGuard{ReadCloser: response.Body, client: http.NewResponseController(t.client)}
	}
	return nil
}

func (t *trip) failed(w http.ResponseWriter, _ *http.Request, err error) {
	switch {
	case t.refusal != nil:
		t.refusal.Write(w, t.req)
		return
	case errors.Is(t.req.Context().Err(), context.Canceled), t.req.Status == http.StatusSwitchingProtocols:
		return // nobody is left to tell
	case errors.Is(err, upstream.ErrRamping):
		status.TooManyRequests("upstream-ramp", "seawall: "+err.Error()+". Try again shortly.").Write(w, t.req)
		return
	}
	t.logRate.Do(func() { t.log.Warn("an upstream did not answer", "error", err) })
	if t.req.Repeatable() || upstream.NeverSent(err) {
		status.Unavailable("upstream-down", "seawall got no answer from the apiserver. Try again shortly.").Write(w, t.req)
		return
	}
	(&status.Refusal{Code: http.StatusBadGateway, Reason: "upstream-lost", Message: "seawall lost its connection " +
		"to the apiserver. The request may have taken effect, so check before repeating it."}).Write(w, t.req)
}
