package parse

import (
	"fmt"
	"net/http"
	"strings"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// Guard is the stage that refuses a request that a seawall sent, and one whose
// target is not a path, since the upstream would read a path in it that was never
// classified.
type Guard struct{}

// Wrap puts the stage before next.
func (Guard) Wrap(next exchange.Handler) exchange.Handler {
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

const (
	// maxParameters is well short of the 10,000 past which some releases of Go read a
	// query as empty and others do not.
	maxParameters = 5000
	// A short key takes many times its length in memory, even while its sender is unknown.
	maxKeys = 256
)

var (
	longQuery = &status.Refusal{Code: http.StatusBadRequest, Reason: "bad-query", Message: fmt.Sprintf(
		"seawall: the query has more than %d parameters, so seawall cannot be sure to read it as the apiserver will", maxParameters)}
	manyKeys = &status.Refusal{Code: http.StatusBadRequest, Reason: "bad-query", Message: fmt.Sprintf(
		"seawall: the selectors name more than %d different labels and fields", maxKeys)}
)

// CheckQuery refuses a query that the apiserver might read otherwise, or that was not described in full.
func CheckQuery(req *exchange.Request) *status.Refusal {
	switch {
	case strings.Count(req.URL.RawQuery, "&") >= maxParameters:
		return longQuery
	case req.TooManyKeys:
		return manyKeys
	}
	return nil
}
