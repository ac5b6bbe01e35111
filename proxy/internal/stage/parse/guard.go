package parse

import (
	"net/http"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// Guard refuses a request that a seawall sent, and one whose
// target is not a path, since the upstream would read a path in it that was never
// classified.
func Guard(next exchange.Handler) exchange.Handler {
	refusal := &status.Refusal{Code: http.StatusBadRequest, Reason: "bad-target", Message: "seawall: the request target must be a path"}
	loop := &status.Refusal{Code: http.StatusLoopDetected, Reason: "loop",
		Message: "seawall: this request came from a seawall, whose upstreams must be the apiservers' own addresses"}
	return func(w http.ResponseWriter, req *exchange.Request) {
		switch {
		// Any Go server answers this before it asks who calls, which must not pass for permission.
		case req.URL.Path == "*" && req.Method == http.MethodOptions && req.ContentLength == 0:
			req.Status = http.StatusOK
			w.WriteHeader(req.Status)
		case req.URL.Opaque != "", req.URL.Path == "*":
			refusal.Write(w, req)
		case req.Header[exchange.HopHeader] != nil:
			loop.Write(w, req)
		default:
			next(w, req)
		}
	}
}
