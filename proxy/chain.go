package proxy

import (
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener"
	"seawall.dev/seawall/proxy/internal/stage/admission"
	"seawall.dev/seawall/proxy/internal/stage/blocks"
	"seawall.dev/seawall/proxy/internal/stage/body"
	"seawall.dev/seawall/proxy/internal/stage/clientrate"
	"seawall.dev/seawall/proxy/internal/stage/connection"
	"seawall.dev/seawall/proxy/internal/stage/forward"
	"seawall.dev/seawall/proxy/internal/stage/outcome"
	"seawall.dev/seawall/proxy/internal/stage/parse"
)

type stage interface {
	Wrap(next exchange.Handler) exchange.Handler
}

// buildChain is the one place that orders the stages.
func (s *Server) buildChain() http.Handler {
	p := s.parts
	stages := []stage{
		// First, so that it sees every outcome.
		outcome.New(s.config.Observe, s.log, s.registry),
		parse.Guard{},
		parse.Describer{Catalog: p.apis},
		// Everything after it needs to know who asks.
		s.newIdentifier(),
		p.pricer,
		// Before anything refuses, so that it sees all that is asked for.
		p.usage,
		connection.Keeper{Listener: s.listener},
		// Before blocks, so that a new block either refuses a watch or finds it here.
		p.watches,
		p.blocks,
		// Before any work is done for a request.
		clientrate.New(s.config.ClientQPS, s.config.ClientBurst, s.limits.tracked),
		// Before any seat is taken, so that a slow sender holds none.
		body.New(s.limits.bodyBytes),
		// Before sharing and the queues, so that it sees what they hold back.
		p.storms,
		// After all that a rule can match on: the body, the price and the storm.
		p.rules,
		// Once the level is final, and before a request holds memory for long.
		p.memory,
		// Before the queues, so that a hit never waits.
		p.reviews,
	}
	if s.config.ShareLists {
		// Before the queues, so that a group takes one place in them.
		stages = append(stages, s.newSharer())
	}
	stages = append(stages, admission.Groups{Controllers: p.queues, Serving: s.upstreams.Serving}, blocks.Recheck{Enforcer: p.blocks})
	// It strips identity headers at the last moment, when the names are freshest.
	forwarder := forward.New(s.upstreams, p.frontProxy, s.log)

	chain := exchange.Handler(forwarder.Serve)
	for _, stage := range slices.Backward(stages) {
		chain = stage.Wrap(chain)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && rand.Float64() < s.config.GoawayChance {
			listener.Dismiss(w)
		}
		req := parse.Request(r)
		if req.Kind != exchange.Watch { // it would keep the larger stack for its life
			growStack(false)
		}
		chain(w, req)
	})
}

// growStack has a frame as deep as the chain gets. Copying the stack now, with few
// frames on it, costs a fraction of doing so twice on the way down.
//
//go:noinline
func growStack(touch bool) {
	if touch {
		var frame [10 << 10]byte
		runtime.KeepAlive(frame)
	}
}
