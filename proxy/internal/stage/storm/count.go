package storm

import (
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

type watchKey struct {
	client          exchange.Client
	group, resource string
}

// countRequest counts a read, a write or a load, and reports whether it is part of a storm.
func (g *Guard) countRequest(req *exchange.Request) bool {
	load, cost := req.Load, req.Price.Work()
	key := activityKey{kindOf(req, cost), req.Shape()}
	if key.kind != loads && (!ordinary(req) || !g.busy.add(key, cost)) {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	a, c := g.track(key, idOf(req), req.Level, req.Info.Namespace)
	if c == nil {
		return false
	}
	rank := g.ask(a, c, load)
	asked := g.config.Now()
	c.demand.add(cost, asked)
	c.open++
	req.OnEnd(func() { g.ended(c, req, cost, asked) })
	fleet := a.fleetOf(c, g.thresholds.Clients)
	if load != nil {
		load.Verdict, load.Repeats = a.verdictOn(fleet), c.belongsTo(fleet)
	}
	if replays := req.Replays; key.kind == loads {
		// One that has been served must not take turns with strangers who never will be.
		if c.price, load.Rank = new(req.Price), rank; !c.authorized || a.includes(fleet, c) {
			load.Fleet = fleet.name
		}
		load.OnDelivered(func(exchange.Delivery) {
			g.mu.Lock()
			defer g.mu.Unlock()
			c.deliver(replays, rank, g.config.Now())
		})
	}
	return a.includes(fleet, c)
}

// ask counts one ask of a client, and returns the rank of a load.
func (g *Guard) ask(a *activity, c *client, load *exchange.Load) exchange.Rank {
	idle := g.config.Now().Sub(c.servedAt)
	if a.kind == loads {
		// Anyone can write a continue token, so it counts only soon after a page.
		if load.Rank == exchange.Continuation && idle <= longTime {
			return exchange.Continuation
		}
		if idle > longTime && g.watching(a.shape, c) { // it may load afresh, as after a 410
			c.asks, c.served = 0, 0
		}
	}
	c.asks, c.unanswered, c.streaming = c.asks+1, c.unanswered+1, false
	if c.served > 0 {
		return exchange.Repeat
	}
	return exchange.FirstLoad
}

func (g *Guard) ended(c *client, req *exchange.Request, cost time.Duration, asked time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.config.Now()
	switch c.open--; {
	case req.Status == 0, req.Refusal == exchange.Cancelled:
	// Anyone can ask for a timeout that is too short for authorization.
	case req.Status == http.StatusGatewayTimeout && now.Sub(asked)-req.Queued >= shortTime:
		c.authorized = true
	case req.Status/100 > 2: // informers retry what is turned away, as by an apiserver that starts
		c.unanswered = max(c.unanswered-1, 0)
	case req.Replays && now.Sub(c.servedAt) >= longTime:
		return
	default:
		c.authorized, c.streaming = true, false // a replay was all that it came for
	}
	if req.Refusal == "" && (req.Status == http.StatusUnauthorized || req.Status == http.StatusForbidden) {
		c.asks--
		c.demand.add(-cost, now)
		return
	}
	// A client that waits for its answer asks no faster than it is served, so prices
	// alone would hide a fleet that keeps the queue full.
	if req.Queued > 0 {
		c.demand.add(min(req.Queued, cost), now)
	}
}

// countWatch counts a watch's replay and events, and reports whether either is part of a storm.
func (g *Guard) countWatch(req *exchange.Request) bool {
	if req.Load == nil {
		resumed := func() {
			g.watches.Set(watchKey{req.Client, exchange.Clip(req.Info.APIGroup), exchange.Clip(req.Info.Resource)}, g.config.Now(), clientLifetime)
		}
		req.OnMirrored(resumed)
		req.OnResponse(func(response *http.Response) {
			if response.StatusCode == http.StatusOK {
				resumed()
			}
		})
	}
	included := req.Load != nil && g.countRequest(req)
	if !ordinary(req) {
		return included
	}
	level := req.Level
	req.OnEvents(func(sent exchange.Events) {
		if sent.PerMinute >= exchange.LightCost {
			g.countAllowed(activityKey{events, req.Shape()}, idOf(req), level, req.Info.Namespace, sent.Cost)
		}
	})
	return included || g.wouldJoin(events, req)
}

// Relayed counts a review that is about to go upstream against its subject, and
// reports whether that subject is storming.
func (g *Guard) Relayed(req *exchange.Request, subject string) bool {
	key := activityKey{reviews, exchange.Shape{Verb: "create", Group: req.Info.APIGroup, Resource: req.Info.Resource}}
	return g.countAllowed(key, clientID{client: req.Client, workload: subject}, exchange.Workloads, "", exchange.LightCost)
}

// countAllowed counts work that is never taken back, and reports whether it is part of a storm.
func (g *Guard) countAllowed(key activityKey, id clientID, level exchange.Level, namespace string, cost time.Duration) bool {
	if !g.busy.add(key, cost) {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	a, c := g.track(key, id, level, namespace)
	if c == nil {
		return false
	}
	c.asks, c.authorized = c.asks+1, true
	c.demand.add(cost, g.config.Now())
	return a.includes(a.fleetOf(c, g.thresholds.Clients), c)
}

// wouldJoin reports whether one more ask by req's client would be part of a storm.
func (g *Guard) wouldJoin(k kind, req *exchange.Request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	id, a := idOf(req), g.activities[activityKey{k, req.Shape()}]
	if a == nil || len(a.costly) == 0 {
		return false
	}
	c, needed := newClient(id, req.Level, req.Info.Namespace), g.thresholds.Clients-1
	if known := a.clients[id]; known != nil {
		*c, needed = *known, g.thresholds.Clients
	}
	g.ask(a, c, req.Load)
	return a.includes(a.fleetOf(c, needed), c)
}

func (g *Guard) watching(shape exchange.Shape, c *client) bool {
	if c.streaming {
		return true
	}
	resumed, ok := g.watches.Get(watchKey{c.id.client, shape.Group, shape.Resource})
	return ok && c.served > 0 && !resumed.Before(c.servedAt.Add(-shortTime))
}
