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
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

const judgeInterval = 500 * time.Millisecond

// A Guard is the stage that detects storms.
type Guard struct {
	reporter *reporter
	now      exchange.Clock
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
func New(maxMembers int, now exchange.Clock, listen func(_ Storm, started bool), log *slog.Logger, registry prometheus.Registerer) *Guard {
	return &Guard{
		reporter:   newReporter(now, listen, log, registry),
		now:        now,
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

// Check demotes a load that is part of a storm. It refuses nothing.
func (g *Guard) Check(req *exchange.Request) *status.Refusal {
	switch {
	case req.Rehearsal != nil:
		if req.Load != nil && (req.Rehearsal.AssumeStorm || g.wouldInclude(req)) {
			demote(req)
			req.Rehearsal.LevelReason = "it is part of a storm"
		}
	case req.Caller.By == exchange.Anonymous:
	case req.Load == nil && req.Kind == exchange.Watch && !req.Aggregated:
		req.OnResponse(func(response *http.Response) {
			if response.StatusCode == http.StatusOK {
				g.watches.Set(newWatchKey(req), g.now(), memberLifetime)
			}
		})
	case req.Load != nil && req.Load.Heavy():
		g.admitLoad(req)
	}
	return nil
}

func demote(req *exchange.Request) {
	if req.Enforce("demote-storm") {
		req.Storming, req.Level = true, exchange.Lowest
	}
}

func newWatchKey(req *exchange.Request) watchKey {
	return watchKey{req.Client, exchange.Clip(req.Info.APIGroup), exchange.Clip(req.Info.Resource)}
}

func memberOf(req *exchange.Request) memberID {
	id := memberID{client: req.Client, workload: req.Client.Workload}
	if req.Client.ByAddress {
		id.port = req.Source.Port()
	}
	return id
}

// wouldInclude judges a load as admitLoad would, on a copy of its member.
func (g *Guard) wouldInclude(req *exchange.Request) bool {
	if !req.Load.Heavy() && !req.Rehearsal.HideCost {
		return false
	}
	id := memberOf(req)
	g.mu.Lock()
	defer g.mu.Unlock()
	c := g.crowds[req.Load.Shape]
	var m member
	switch {
	case c == nil:
		return false
	case c.members[id] != nil:
		m = *c.members[id]
	default: // even if the table is full, since it stands for the workload's tracked clients
		m = *newMember(id, req.Level, req.Info.Namespace)
	}
	m.askLoad(req.Load.Rank, g.watching(req.Load.Shape, &m), g.now())
	return c.includes(c.fleetOf(&m), &m)
}

func (g *Guard) admitLoad(req *exchange.Request) {
	load, now := req.Load, g.now()
	cost := load.Cost()
	g.mu.Lock()
	defer g.mu.Unlock()
	c, m := g.join(load.Shape, memberOf(req), req.Level, req.Info.Namespace)
	if m == nil {
		return
	}
	m.cost = load.Cost
	m.demand.add(cost, now)
	load.Rank = m.askLoad(load.Rank, g.watching(load.Shape, m), now)
	fleet := c.fleetOf(m)
	load.Fleet = fleet.name
	if c.includes(fleet, m) {
		demote(req)
	}
	replays, continues := req.Replays, load.Rank == exchange.Continuation
	var queued time.Duration
	req.OnSend(func() { queued = g.now().Sub(now) })
	load.OnDelivered(func(d exchange.Delivery) {
		g.mu.Lock()
		defer g.mu.Unlock()
		// A client that waits for its answer asks no faster than it is served, so
		// the estimate alone would hide a fleet that keeps the queue full.
		m.demand.add(max(d.Upstream-cost, 0)+min(queued, cost), g.now())
		m.serve(replays, continues, g.now())
	})
	req.OnEnd(func() { g.loadEnded(m, req) })
}

func (g *Guard) loadEnded(m *member, req *exchange.Request) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if req.Refusal == "" && (req.Status == http.StatusUnauthorized || req.Status == http.StatusForbidden) {
		m.forbidden = true
	}
	if req.Replays && req.Status/100 <= 2 && g.now().Sub(m.servedAt) < settleTime {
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
	now := g.now()
	m.demand.add(exchange.LightCost, now)
	m.ask(false, now)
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
	wait.UntilWithContext(ctx, func(context.Context) { g.Judge() }, judgeInterval)
}

// Judge starts and ends storms once. It is for a clock that Run cannot follow.
func (g *Guard) Judge() { g.reporter.update(g.findStorms()) }

// findStorms returns the storms of the moment.
func (g *Guard) findStorms() []Storm {
	g.mu.Lock()
	defer g.mu.Unlock()
	var storms []Storm
	var totalDemand float64
	now := g.now()
	for shape, c := range g.crowds {
		for _, m := range c.members {
			if m.forgettable(now, g.thresholds.QuietTime) {
				c.remove(m)
				g.members--
				g.byWorkload[m.id.client.Workload]--
				if g.byWorkload[m.id.client.Workload] == 0 {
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
