// Package storm names fleets that keep asking for much of the window, and moves those requests to
// the lowest level until they stop. The window protects the apiserver with or without this.
//
// A fleet is judged by the price of what it asks for, whether that is served, refused or given up.
// Prices do not rise when an apiserver slows down, so that makes no storm of a steady fleet.
//
// A mass start of informers asks for just as much. What tells it from a storm is what the served
// clients do next: an informer watches, and a storm does not, or soon comes back.
//
// The narrowest fleet that is large enough applies: one workload; else workloads whose names differ
// only in numbers; else all others of the same level. An operator or a lone exporter therefore
// falls outside a storm even when it sends the very same request.
package storm

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// JudgeInterval is how often Judge is due.
const JudgeInterval = 500 * time.Millisecond

// Config sets up a Guard.
type Config struct {
	// MaxClients bounds those that are tracked, over all shapes.
	MaxClients int
	// Cores returns the window of which a storm asks for a share, and LoadCores that for heavy loads.
	Cores, LoadCores func() float64
	Now              exchange.Clock
	// Describe, if not nil, gives storms their Cost and Owner.
	Describe func([]Storm)
	Listen   func(Storm, Change)
	Log      *slog.Logger
}

// A Guard is the stage that detects storms.
type Guard struct {
	config   Config
	reporter *reporter
	// watches has when each client last resumed a watch on a resource.
	watches *cache.Cache[watchKey, time.Time]
	warned  *cache.Cache[exchange.Client, struct{}]
	busy    *busyShapes

	mu         sync.Mutex
	thresholds Thresholds
	current    []Storm
	activities map[activityKey]*activity
	tracked    int
	byWorkload map[string]int
}

// New returns a guard that knows of no storm.
func New(config Config, registry prometheus.Registerer) *Guard {
	return &Guard{
		config: config, reporter: newReporter(config.Now, config.Listen, config.Log, registry),
		watches: cache.New[watchKey, time.Time](config.MaxClients), warned: cache.New[exchange.Client, struct{}](config.MaxClients), busy: newBusyShapes(),
		thresholds: Defaults, activities: map[activityKey]*activity{}, byWorkload: map[string]int{},
	}
}

// SetThresholds applies from the next judgement on.
func (g *Guard) SetThresholds(t Thresholds) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.thresholds = t
}

// Storms returns those in progress, costliest first. The slice is read only.
func (g *Guard) Storms() []Storm {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.current
}

// Check demotes a request that is part of a storm. It refuses nothing.
func (g *Guard) Check(req *exchange.Request) *status.Refusal {
	var included bool
	switch {
	case req.Explanation != nil:
		if included = g.wouldInclude(req); included {
			req.Explanation.LevelReason = "it is part of a storm"
		}
	case req.Caller.By == exchange.Anonymous:
	case req.Kind == exchange.Watch:
		included = g.countWatch(req)
	default:
		included = g.countRequest(req)
	}
	if included && req.Enforce(exchange.DemoteStorm) {
		req.Storming, req.Level = true, exchange.Lowest
	}
	return nil
}

// ordinary reports whether a request can storm in any way but as a heavy load. The
// control plane's cannot: its fleets are meant to keep writing and watching.
func ordinary(req *exchange.Request) bool {
	switch req.Kind {
	case exchange.Read, exchange.Write, exchange.List, exchange.Watch:
		return req.Level > exchange.ControlPlane && !req.Aggregated
	default:
		return false
	}
}

// wouldInclude judges an explained request as Check judges a request, but counts nothing.
func (g *Guard) wouldInclude(req *exchange.Request) bool {
	if req.Explanation.AssumeStorm {
		return req.Load != nil || ordinary(req)
	}
	kinds := []kind{kindOf(req, req.Price.Work())}
	if req.Explanation.HideCost {
		kinds = append(kinds, kindOf(req, exchange.HeavyCost))
	}
	if req.Kind == exchange.Watch {
		kinds = append(kinds, events)
	}
	return slices.ContainsFunc(kinds, func(k kind) bool { return (k == loads || ordinary(req)) && g.wouldJoin(k, req) })
}

// Run starts and ends storms until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { g.Judge() }, JudgeInterval)
}

// Judge starts and ends storms once. It is for a clock that Run cannot follow.
func (g *Guard) Judge() {
	storms := g.findStorms()
	if g.config.Describe != nil && len(storms) > 0 {
		g.config.Describe(storms)
	}
	g.mu.Lock()
	g.current = storms
	g.mu.Unlock()
	g.reporter.update(storms)
}
