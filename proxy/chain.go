package proxy

import (
	"math/rand/v2"
	"net/http"
	"slices"

	"seawall.dev/seawall/proxy/internal/body"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/forward"
	"seawall.dev/seawall/proxy/internal/parse"
	"seawall.dev/seawall/proxy/internal/price"
	"seawall.dev/seawall/proxy/internal/ratelimit"
	"seawall.dev/seawall/proxy/internal/report"
	"seawall.dev/seawall/proxy/internal/rules"
)

// Bounds on the memory for large request bodies, and for shared responses.
const (
	bodyBudget  = 128 << 20
	shareBudget = 256 << 20
)

type stage interface {
	Wrap(next exchange.Handler) exchange.Handler
}

// buildChain is the one place that orders the stages.
func (s *Server) buildChain() http.Handler {
	frontProxy, tokens, apis := s.newFrontProxy(), s.newTokens(), s.newCatalog()
	limits, storms := s.newCapacity(apis), s.newStormGuard()
	reviews, queues := s.newReviewCache(storms), s.newAdmission(limits)
	stages := []stage{
		// First, so that it sees every outcome.
		report.New(s.config.Observe, s.log, s.registry),
		parse.Guard{},
		parse.Describer{Catalog: apis},
		// Everything after it needs to know who asks.
		s.newIdentifier(frontProxy, tokens),
		// Before any work is done for a request.
		ratelimit.New(s.config.ClientQPS, s.config.ClientBurst),
		// Before any seat is taken, so that a slow sender holds none.
		body.New(bodyBudget),
		price.New(apis.Size, limits.LightTime),
		// Before sharing and the queues, so that it sees all that is asked for.
		storms,
	}
	if s.files.policy != nil {
		// After all that a rule can match on: the body, the price and the storm.
		stages = append(stages, rules.New(s.files.policy, s.registry))
	}
	// Before the queues, so that a hit never waits.
	stages = append(stages, reviews)
	if s.config.ShareLists {
		// Before the queues, so that a group takes one place in them.
		stages = append(stages, s.newSharer(apis, queues, tokens, reviews))
	}
	stages = append(stages, queues)
	// It strips identity headers at the last moment, when the names are freshest.
	forwarder := forward.New(s.upstreams, frontProxy, s.log)
	s.endWatches = forwarder.EndWatches

	chain := exchange.Handler(forwarder.Serve)
	for _, stage := range slices.Backward(stages) {
		chain = stage.Wrap(chain)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && rand.Float64() < s.config.GoawayChance {
			w.Header().Set("Connection", "close") // net/http sends GOAWAY, and lets open streams finish
		}
		chain(w, parse.Request(r))
	})
}
