// Package connection acts on a request for its connection's sake: it refuses one
// that has no place, and sends away one that is to move to another replica. It also tells
// a balancer when to send no more.
package connection

import (
	"fmt"
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/listener"
)

// Stage applies a listener's decisions.
type Stage struct {
	Listener *listener.Listener
	// Draining reports whether seawall is shutting down, and NoUpstream whether only other
	// replicas have an apiserver.
	Draining, NoUpstream func() bool
}

var (
	moving   = status.TooManyRequests("moving", "seawall is moving this connection to another replica. Watch again.")
	draining = status.Unavailable("draining", "seawall is shutting down.")
)

// asksReadiness takes in /healthz, which many balancers still check.
func asksReadiness(req *exchange.Request) bool {
	return req.Kind == exchange.Probe && (req.URL.Path == "/readyz" || req.URL.Path == "/healthz")
}

// Wrap puts the stage before next.
func (s Stage) Wrap(next exchange.Handler) exchange.Handler {
	full := status.TooManyRequests("connection-limit", fmt.Sprintf(
		"seawall is near its limit of %d connections, and keeps the rest for higher levels and for clients with fewer. Share one connection among your requests.", s.Listener.Limit()))
	full.RetryAfter = 5 * time.Second
	return func(w http.ResponseWriter, req *exchange.Request) {
		switch leaving := req.Connection.Leaving.Load() || s.NoUpstream(); {
		case asksReadiness(req) && s.Draining():
			listener.Dismiss(w)
			draining.Write(w, req)
		case !s.Listener.Admit(req) && req.Enforce(full.Reason):
			listener.Dismiss(w)
			full.Write(w, req)
		// It would hold the connection open. In HTTP/1 that has nothing else on it, and its
		// client may never watch again after a refusal.
		case leaving && req.Kind == exchange.Watch && req.ProtoMajor > 1:
			listener.Dismiss(w)
			moving.Write(w, req)
		case leaving && !req.Upgrades():
			listener.Dismiss(w)
			fallthrough
		default:
			next(w, req)
		}
	}
}
