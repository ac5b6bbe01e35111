// Package connection acts on a request for its connection's sake: it refuses one
// that has no place, and sends away one that is to move to another replica.
package connection

import (
	"fmt"
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/listener"
)

// A Keeper is the stage that applies a listener's decisions.
type Keeper struct{ Listener *listener.Listener }

var moving = status.TooManyRequests("moving", "seawall is moving this connection to another replica. Watch again.")

// Wrap puts the stage before next.
func (k Keeper) Wrap(next exchange.Handler) exchange.Handler {
	full := status.TooManyRequests("connection-limit", fmt.Sprintf(
		"seawall is near its limit of %d connections, and keeps the rest for higher levels and for clients with fewer. Share one connection among your requests.", k.Listener.Limit()))
	full.RetryAfter = 5 * time.Second
	return func(w http.ResponseWriter, req *exchange.Request) {
		switch leaving := req.Connection.Leaving.Load(); {
		case !k.Listener.Admit(req) && req.Enforce(full.Reason):
			listener.Dismiss(w)
			full.Write(w, req)
		case leaving && req.Kind == exchange.Watch: // it would hold the connection open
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
