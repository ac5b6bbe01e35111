// Package forward is the end of the chain: it sends a request upstream as its
// caller, and streams the answer back unchanged.
package forward

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/apiserver/frontproxy"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/listener/stall"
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
	// SlowReaders, if set, spares slow watchers.
	SlowReaders *stall.SlowReaders

	upstreams Upstreams
	headers   Headers
	log       *slog.Logger
	logRate   rate.Sometimes
}

// New returns a forwarder.
func New(upstreams Upstreams, headers Headers, log *slog.Logger) *Forwarder {
	return &Forwarder{upstreams: upstreams, headers: headers, log: log, logRate: rate.Sometimes{Interval: 10 * time.Second}}
}

var errUnaskedSwitch = errors.New("the upstream switched protocols unasked")

// Wrap ends a chain.
func (f *Forwarder) Wrap(exchange.Handler) exchange.Handler { return f.Serve }

// Serve forwards req.
func (f *Forwarder) Serve(w http.ResponseWriter, req *exchange.Request) {
	if req.Kind == exchange.Stream || req.Upgrades() || req.Unbuffered() {
		f.tunnel(w, req)
		return
	}
	switch response, err := f.send(req, outboundOf(req)); {
	case err != nil:
		f.failed(w, req, err)
	case response.StatusCode == http.StatusSwitchingProtocols:
		response.Body.Close()
		f.failed(w, req, errUnaskedSwitch)
	default:
		f.relay(w, req, response)
	}
}

// notAsserted is why a certificate user could not be named upstream.
type notAsserted struct{ error }

// send sets the identity and picks the certificate in one place, so that the front
// proxy's is never presented with headers that seawall did not write.
func (f *Forwarder) send(req *exchange.Request, out *http.Request) (*http.Response, error) {
	route := routeOf(req)
	req.Sending()
	if !route.FrontProxy {
		f.headers.Strip(out.Header)
		return f.upstreams.Forward(out, route)
	}
	if err := f.headers.Assert(out.Header, &req.Caller.User); err != nil {
		return nil, notAsserted{err}
	}
	out.Header.Del("Authorization") // a certificate wins, and a token beside it must not be a fallback
	return f.upstreams.Forward(out, route)
}

func routeOf(req *exchange.Request) upstream.Route {
	return upstream.Route{
		FrontProxy: req.Caller.By == exchange.Certificate, Class: connectionClassOf(req), Group: req.Group,
		Kind: req.Kind, Level: req.Level, Cost: req.Price.Work(), Repeatable: req.Repeatable(),
		Unhindered: !req.Enforced() || req.Kind == exchange.Probe,
	}
}

// drainedBytes is the largest body that an apiserver waits for before it refuses a
// request, if the connection is to be used again.
const drainedBytes = 256 << 10

func connectionClassOf(req *exchange.Request) upstream.ConnectionClass {
	switch {
	case req.Caller.By == exchange.Anonymous && req.Kind == exchange.Stream:
		return upstream.Tunnel
	case req.Caller.By == exchange.Anonymous:
		return upstream.Strangers
	case req.Unbuffered() && req.ContentLength > drainedBytes && !req.Upgrades():
		// On Tunnel's single-use connections, an apiserver that refuses a body of a stated
		// length closes at once, and the reset can overtake its answer.
		return upstream.Bulk
	case req.Upgrades(), req.Unbuffered():
		return upstream.Tunnel
	case req.Kind == exchange.List && req.Enforced() && isLarge(req):
		// Megabytes cost both ends less without HTTP/2's frames, and the window lets in few at once.
		return upstream.Bulk
	case req.Kind == exchange.Watch:
		return upstream.Long
	case req.Kind == exchange.Stream:
		return upstream.Streams
	default:
		return upstream.Short
	}
}

func isLarge(req *exchange.Request) bool {
	work, _ := req.Price.LikelyWork()
	return work >= exchange.HeavyCost
}

func (f *Forwarder) failed(w http.ResponseWriter, req *exchange.Request, err error) {
	identity, refused := errors.AsType[notAsserted](err)
	if refused || upstream.NeverSent(err) {
		req.Unsent()
	}
	switch {
	case refused:
		frontproxy.Refusal(identity.error).Write(w, req)
		return
	case errors.Is(req.Context().Err(), context.Canceled), req.Status == http.StatusSwitchingProtocols:
		return // nobody is left to tell
	case errors.Is(err, upstream.ErrRamping):
		status.TooManyRequests("upstream-ramp", "seawall: "+err.Error()+". Try again shortly.").Write(w, req)
		return
	}
	f.logRate.Do(func() { f.log.Warn("an upstream did not answer", "error", err) })
	if req.Repeatable() || upstream.NeverSent(err) {
		status.Unavailable("upstream-down", "seawall got no answer from the apiserver. Try again shortly.").Write(w, req)
		return
	}
	(&status.Refusal{Code: http.StatusBadGateway, Reason: "upstream-lost", Message: "seawall lost its connection " +
		"to the apiserver. The request may have taken effect, so check before repeating it."}).Write(w, req)
}
