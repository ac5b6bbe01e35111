package proxy

import (
	"slices"

	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stage/meter"
	"seawall.dev/seawall/proxy/internal/stage/parse"
	"seawall.dev/seawall/proxy/internal/stage/upsert"
)

// serving is what the chain needs for real clients. A replay has only noteMirror.
type serving struct {
	outcome, identity, connection, watches, body, warn, storage, collect, review, mirror, sharedList, forward chain.Wrapper

	checkStorage func(*exchange.Request) *status.Refusal
	// noteMirror says what the mirror would do.
	noteMirror func(*exchange.Request)
	apis       upsert.APIs
}

// newChain is the one place that orders the stages.
func newChain(d *deciders, s serving) chain.Chain {
	pressure := chain.Stage{Name: "pressure", Check: d.memory.Check}
	sending := chain.Chain{
		{Name: "admission", Note: d.admission.Forecast, Serve: d.admission.Wrap},
		// Again, since a block may have come while the request waited.
		{Name: "blocks", Check: d.blocks.Recheck},
		// It strips identity headers at the last moment, when the names are freshest.
		{Name: "forward", Serve: s.forward},
	}
	dryRuns := upsert.Prober{Rules: d.rules, APIs: s.apis, Send: pressure.Wrap(sending.Steps())}
	return slices.Concat(chain.Chain{
		// First, so that it sees every answer.
		{Name: "outcome", Serve: s.outcome},
		{Name: "parse", Note: parse.Describer{Catalog: d.catalog}.Describe, Serve: parse.Guard},
		// Before anything answers a resource's request.
		{Name: "meter", Serve: meter.Wrap},
		// Everything after this needs to know who asks.
		{Name: "identity", Note: d.levels.Assign, Serve: s.identity},
		{Name: "price", Note: d.pricer.Price, Serve: d.pricer.Wrap},
		// Before a known caller is refused, so that it sees all that is asked for.
		{Name: "usage", Serve: d.usage.Wrap},
		{Name: "connection", Serve: s.connection},
		// Before blocks, so that a new block either refuses a watch or finds it here.
		{Name: "watches", Serve: s.watches},
		{Name: "blocks", Check: d.blocks.Check},
		// Before any work is done for a request, or anything is decided by its query.
		{Name: "limits", Note: d.limiter.Promote, Check: d.limiter.Check, Serve: d.limiter.Wrap},
		// Early as a last resort, since a body holds memory, though a rule may yet raise the level.
		{Name: "pressure", Check: d.memory.CheckBeforeBody},
		// Before any seat is taken, so that a slow sender holds none.
		{Name: "body", Serve: s.body},
		// Again, since only now is the size of an unannounced body known.
		{Name: "price", Note: d.pricer.PriceBody},
		// Before sharing and the queues, so that it sees what they hold back.
		{Name: "storm", Check: d.storms.Check, Serve: s.warn},
		{Name: "upsert", Serve: dryRuns.Wrap},
		// After all that a rule can match on: the body, the price, the storm and the verbs.
		{Name: "rules", Note: d.rules.RouteExempt, Check: d.rules.Check},
		// Before a shared budget is charged.
		{Name: "storage", Check: s.checkStorage, Serve: s.storage},
		// Once the level is final, and before a request waits in a queue.
		pressure,
		// Again, after every check, so that the apiserver is asked about nothing that they refuse.
		{Name: "rules", Serve: s.collect},
		// Before the queues, so that an answer from memory never waits for the apiserver.
		{Name: "review", Serve: s.review},
		{Name: "mirror", Note: s.noteMirror, Serve: s.mirror},
		// Before the queues, so that identical LISTs take one place in them.
		{Name: "sharedlist", Serve: s.sharedList},
	}, sending)
}
