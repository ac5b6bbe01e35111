package proxy

import (
	"math/rand/v2"
	"net/http"
	"slices"

	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener"
	"seawall.dev/seawall/proxy/internal/stage/body"
	"seawall.dev/seawall/proxy/internal/stage/clientrate"
	"seawall.dev/seawall/proxy/internal/stage/connection"
	"seawall.dev/seawall/proxy/internal/stage/headers"
	"seawall.dev/seawall/proxy/internal/stage/leader"
	"seawall.dev/seawall/proxy/internal/stage/meter"
	"seawall.dev/seawall/proxy/internal/stage/outcome"
	"seawall.dev/seawall/proxy/internal/stage/parse"
	"seawall.dev/seawall/proxy/internal/stage/rules"
	"seawall.dev/seawall/proxy/internal/stage/upsert"
)

// newChain is the one place that orders the stages. A replay has only the parts that decide, so the
// others are not used until a step is wrapped.
func (s *Server) newChain() chain.Chain {
	p := s.parts
	shedding := chain.Check("pressure", p.memory.Check)
	sending := chain.Chain{
		chain.Serve("admission", p.admission.Wrap),
		chain.Check("blocks", p.blocks.Recheck),
		// It strips identity headers at the last moment, when the names are freshest.
		chain.Serve("forward", p.forwarder.Wrap),
	}
	return slices.Concat(chain.Chain{
		// First, so that it sees every outcome.
		chain.Serve("outcome", outcome.New(s.log, s.registry).Wrap),
		// Before anything refuses.
		chain.Serve("headers", func(next exchange.Handler) exchange.Handler {
			return headers.New(s.upstreams.Own(), s.upstreams.TransportSecurity).Wrap(next)
		}),
		chain.Serve("parse", parse.Guard{}.Wrap),
		chain.Note("parse", p.describer.Describe),
		// Before anything answers.
		chain.Serve("meter", meter.Wrap),
		// Everything after these two needs to know who asks.
		chain.Serve("identity", s.identify),
		chain.Note("identity", p.levels.Assign),
		chain.Note("price", p.pricer.Price),
		chain.Serve("price", p.pricer.Wrap),
		// Before anything refuses, so that it sees all that is asked for.
		chain.Serve("usage", p.usage.Wrap),
		chain.Serve("connection", connection.Keeper{Listener: s.listener, Draining: s.draining.Load, Stranded: s.stranded}.Wrap),
		// Before blocks, so that a new block either refuses a watch or finds it here.
		chain.Serve("watches", p.watches.Wrap),
		chain.Check("blocks", p.blocks.Check),
		// Before the rate, which counts heartbeats apart.
		chain.Note("leader", leader.New(s.limits.tracked/4, s.now).Promote),
		// Before any work is done for a request.
		chain.Check("clientrate", clientrate.New(s.config.ClientQPS, s.config.ClientBurst, s.limits.tracked, s.now).Check),
		// Before anything is decided by the query.
		chain.Check("parse", parse.CheckQuery),
		chain.Check("pressure", p.memory.CheckBeforeBody),
		// Before any seat is taken, so that a slow sender holds none.
		chain.Serve("body", body.New(s.limits.bodyBytes, s.queue()).Wrap),
		chain.Note("price", p.pricer.PriceBody),
		// Before sharing and the queues, so that it sees what they hold back.
		chain.Check("storm", p.storms.Check),
		chain.Serve("upsert", func(next exchange.Handler) exchange.Handler {
			return upsert.Prober{Rules: p.rules, APIs: p.apis, Send: shedding.Wrap(sending.Steps())}.Wrap(next)
		}),
		// After all that a rule can match on: the body, the price, the storm and the verbs.
		chain.Check("rules", p.rules.Check),
		chain.Note("rules", p.rules.RouteExempt),
		// Once the level is final, and before a request holds memory for long.
		shedding,
		// After every check, so that the apiserver is asked about nothing that they refuse.
		chain.Serve("rules", rules.Collect),
		// Before the queues, so that an answer from memory never waits for the apiserver.
		chain.Serve("review", p.reviews.Wrap),
		chain.Note("mirror", p.mirror.Rehearse),
		chain.Serve("mirror", p.mirror.Wrap),
		// Where an enforced request would begin to wait.
		chain.Note("admission", p.admission.Foresee),
		// Before the queues, so that a group takes one place in them.
		chain.Serve("sharedlist", s.newSharing()),
	}, sending)
}

// handler serves clients' requests.
func (s *Server) handler() http.Handler {
	serve := s.chain.Handler(s.gate)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && rand.Float64() < s.config.GoawayChance {
			listener.Dismiss(w)
		}
		serve(w, parse.Request(r))
	})
}
