// Package storm notices many clients repeating a costly shape, and moves those
// requests to the lowest level until they stop.
//
// A mass start of informers also has thousands of clients asking, refused and
// asking again. What tells it from a storm is what the served clients do next:
// an informer watches, and a storm does not, or soon comes back. So a storm is
// named within seconds, before most of its clients have been served even once.
//
// Clients are judged in fleets, and the narrowest fleet that is large enough
// applies: one workload; else workloads whose names differ only in numbers;
// else all others of the same level. An operator or a lone exporter therefore
// falls outside a storm even when it sends the very same request.
package storm

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const judgeInterval = 500 * time.Millisecond

// A Guard is the stage that detects storms.
type Guard struct {
	reporter *reporter
	// maxMembers bounds the clients tracked over all shapes, and no workload gets
	// more than a quarter. Past that, newcomers go untracked: they are still
	// bounded as heavy loads.
	maxMembers int
	// watches has when each client last resumed a watch on a resource.
	watches *cache.Cache[watchKey, time.Time]

	mu         sync.Mutex
	thresholds Thresholds
	current    []Storm
	crowds     map[exchange.Shape]*crowd
	members    int
	byWorkload map[string]int
}

type watchKey struct {
	client          exchange.Client
	group, resource string
}

// New returns a guard that knows of no storm. It tells listen of each one's start
// and end.
func New(maxMembers int, listen func(_ Storm, started bool), log *slog.Logger, registry prometheus.Registerer) *Guard {
	return &Guard{
		reporter:   newReporter(listen, log, registry),
		thresholds: Defaults,
		watches:    cache.New[watchKey, time.Time](maxMembers),
		maxMembers: maxMembers,
		crowds:     map[exchange.Shape]*crowd{},
		byWorkload: map[string]int{},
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

// Wrap puts the stage before next.
func (g *Guard) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		switch {
		case req.Level == exchange.BreakGlass || req.Caller.By == exchange.Anonymous:
		case req.Load == nil && req.Kind == exchange.Watch && !req.Aggregated:
			req.OnResponse(func(response *http.Response) {
				if response.StatusCode == http.StatusOK {
					g.watches.Set(newWatchKey(req), time.Now(), memberLifetime)
				}
			})
		case req.Load != nil && req.Load.Heavy():
			if m := g.admitLoad(req); m != nil {
				defer g.loadEnded(m, req)
			}
		}
		next(w, req)
	}
}

func newWatchKey(req *exchange.Request) watchKey {
	return watchKey{req.Client, exchange.Clip(req.Info.APIGroup), exchange.Clip(req.Info.Resource)}
}

func (g *Guard) admitLoad(req *exchange.Request) *member {
	load := req.Load
	id := memberID{client: req.Client, workload: req.Client.Workload}
	if req.Client.ByAddress {
		id.port = req.Source.Port()
	}
	cost := load.Cost()
	g.mu.Lock()
	defer g.mu.Unlock()
	c, m := g.join(load.Shape, id, req.Level, req.Info.Namespace)
	if m == nil {
		return nil
	}
	m.cost = load.Cost
	m.demand.add(cost)
	// Anyone can write a continue token, so it counts only soon after a page.
	if load.Rank != exchange.Continuation || time.Since(m.servedAt) > settleTime {
		if load.Rank = exchange.FirstLoad; m.ask(g.watching(load.Shape, m)) {
			load.Rank = exchange.Repeat
		}
	}
	fleet := c.fleetOf(m)
	load.Fleet = fleet.name
	if c.includes(fleet, m) && req.Enforce("demote-storm") {
		req.Storming, req.Level = true, exchange.Lowest
	}
	replays, continues := req.Replays, load.Rank == exchange.Continuation
	var queued time.Duration
	req.OnSend(func() { queued = time.Since(req.Arrived) })
	load.OnDelivered(func(d exchange.Delivery) {
		g.mu.Lock()
		defer g.mu.Unlock()
		// A client that waits for its answer asks no faster than it is served, so
		// the estimate alone would hide a fleet that keeps the queue full.
		m.demand.add(max(d.Upstream-cost, 0) + min(queued, cost))
		m.serve(replays, continues)
	})
	return m
}

func (g *Guard) loadEnded(m *member, req *exchange.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if req.Refusal == "" && (req.Status == http.StatusUnauthorized || req.Status == http.StatusForbidden) {
		m.forbidden = true
	}
	if req.Replays && req.Status/100 <= 2 && time.Since(m.servedAt) < settleTime {
		m.streaming = false // it only came for the replay
	}
}

// Relayed counts a review that is about to go upstream against its subject, and
// reports whether that subject is storming.
func (g *Guard) Relayed(req *exchange.Request, subject string) bool {
	shape := exchange.Shape{Verb: reviewVerb, Group: exchange.Clip(req.Info.APIGroup), Resource: exchange.Clip(req.Info.Resource)}
	g.mu.Lock()
	defer g.mu.Unlock()
	c, m := g.join(shape, memberID{client: req.Client, workload: subject}, exchange.Workloads, "")
	if m == nil {
		return false
	}
	m.demand.add(exchange.LightCost)
	m.ask(false)
	return c.includes(c.fleetOf(m), m)
}

func (g *Guard) join(shape exchange.Shape, id memberID, level exchange.Level, namespace string) (*crowd, *member) {
	c := g.crowds[shape]
	if c != nil && c.members[id] != nil {
		return c, c.members[id]
	}
	if g.members >= g.maxMembers || g.byWorkload[id.client.Workload] >= g.maxMembers/4 {
		return nil, nil
	}
	if c == nil {
		c = newCrowd(shape, &g.thresholds)
		g.crowds[shape] = c
	}
	g.members++
	g.byWorkload[id.client.Workload]++
	return c, c.add(id, level, namespace)
}

func (g *Guard) watching(shape exchange.Shape, m *member) bool {
	if m.streaming {
		return true
	}
	resumed, ok := g.watches.Get(watchKey{m.id.client, shape.Group, shape.Resource})
	return ok && m.served > 0 && !resumed.Before(m.servedAt.Add(-time.Second))
}

// Run starts and ends storms until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { g.reporter.update(g.judge()) }, judgeInterval)
}

// judge returns the storms of the moment.
func (g *Guard) judge() []Storm {
	g.mu.Lock()
	defer g.mu.Unlock()
	var storms []Storm
	var totalDemand float64
	now := time.Now()
	for shape, c := range g.crowds {
		for _, m := range c.members {
			if m.forgettable(now, g.thresholds.QuietTime) {
				c.remove(m)
				g.members--
				if g.byWorkload[m.id.client.Workload]--; g.byWorkload[m.id.client.Workload] == 0 {
					delete(g.byWorkload, m.id.client.Workload)
				}
			}
		}
		if len(c.members) == 0 {
			delete(g.crowds, shape)
		}
		found, demand := c.judge(now, func(m *member) bool { return g.watching(shape, m) })
		storms, totalDemand = append(storms, found...), totalDemand+demand
	}
	for i := range storms {
		storms[i].CostShare = storms[i].Demand / totalDemand
	}
	slices.SortFunc(storms, func(a, b Storm) int { return cmp.Compare(b.Demand, a.Demand) })
	g.current = storms
	return storms
}
