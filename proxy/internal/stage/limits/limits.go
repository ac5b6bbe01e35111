// Package limits bounds what one client may ask, however calm the apiserver is: its rate, its open
// requests and the size of a query. It also lifts a workload's few leader leases out of those bounds.
package limits

import (
	"fmt"
	"net/http"
	"strings"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// maxParameters is well short of the 10,000 past which some releases of Go read a
// query as empty and others do not.
const maxParameters = 5000

var (
	longQuery = &status.Refusal{Code: http.StatusBadRequest, Reason: "bad-query", Message: fmt.Sprintf(
		"seawall: the query has more than %d parameters, so seawall cannot be sure to read it as the apiserver will", maxParameters)}
	manyKeys = &status.Refusal{Code: http.StatusBadRequest, Reason: "bad-query", Message: fmt.Sprintf(
		"seawall: the selectors name more than %d different labels and fields", exchange.MaxSelectorKeys)}
)

// Config has the limits of one client.
type Config struct {
	// PerSecond is zero if only heartbeats have a rate.
	PerSecond float64
	Burst     int
	// Streams are exec, log, port-forward and proxied requests, and Requests all others but watches.
	Streams, Requests int
	// MaxClients bounds each table.
	MaxClients int
	Now        exchange.Clock
}

// A Limiter is the stage.
type Limiter struct {
	leaders           *promoter
	rates             *rates
	streams, requests *openLimit
}

// New returns a limiter that knows of no client.
func New(config Config) *Limiter {
	return &Limiter{
		leaders: newPromoter(config.MaxClients/4, config.Now), rates: newRates(config.PerSecond, config.Burst, config.MaxClients, config.Now),
		streams: newOpenLimit(config.Streams, status.TooManyRequests("stream-limit", fmt.Sprintf(
			"seawall: this client already has %d exec, log, port-forward or proxied requests open. Close some.", config.Streams))),
		requests: newOpenLimit(config.Requests, status.TooManyRequests("request-limit", fmt.Sprintf(
			"seawall: this client already has %d requests unanswered. Send fewer at once.", config.Requests))),
	}
}

// Promote makes a heartbeat of a request for a leader lease. It comes before Check, which counts those apart.
func (l *Limiter) Promote(req *exchange.Request) { l.leaders.promote(req) }

// Check takes one request from the client's rate, and refuses a query that the apiserver might read
// otherwise, or that was not described in full.
func (l *Limiter) Check(req *exchange.Request) *status.Refusal {
	switch refusal := l.rates.take(req); {
	case refusal != nil:
		return refusal
	case strings.Count(req.URL.RawQuery, "&") >= maxParameters:
		return longQuery
	case req.TooManyKeys:
		return manyKeys
	}
	return nil
}

// Wrap counts a request for as long as it is open. The stage watches counts watches.
func (l *Limiter) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		switch req.Kind {
		case exchange.Watch:
			next(w, req)
		case exchange.Stream:
			l.streams.serve(w, req, next)
		default:
			l.requests.serve(w, req, next)
		}
	}
}
