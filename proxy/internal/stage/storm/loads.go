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

func newWatchKey(req *exchange.Request) watchKey {
	return watchKey{req.Client, exchange.Clip(req.Info.APIGroup), exchange.Clip(req.Info.Resource)}
}

func (g *Guard) watching(shape exchange.Shape, m *member) bool {
	if m.streaming {
		return true
	}
	resumed, ok := g.watches.Get(watchKey{m.id.client, shape.Group, shape.Resource})
	return ok && m.served > 0 && !resumed.Before(m.servedAt.Add(-time.Second))
}

// wouldIncludeLoad judges a load as admitLoad would.
func (g *Guard) wouldIncludeLoad(req *exchange.Request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	c, m := g.standIn(loads, req)
	if c == nil {
		return false
	}
	m.askLoad(req.Load.Rank, g.watching(req.Load.Shape, m), g.now())
	return c.includes(c.fleetOf(m), m)
}

// admitLoad counts a heavy load, and reports whether it is part of a storm.
func (g *Guard) admitLoad(req *exchange.Request) bool {
	load, now := req.Load, g.now()
	cost := load.Cost()
	g.mu.Lock()
	defer g.mu.Unlock()
	c, m := g.join(crowdKey{loads, load.Shape}, memberOf(req), req.Level, req.Info.Namespace)
	if m == nil {
		return false
	}
	m.cost = load.Cost
	m.demand.add(cost, now)
	load.Rank = m.askLoad(load.Rank, g.watching(load.Shape, m), now)
	fleet := c.fleetOf(m)
	load.Fleet, load.Stays = fleet.name, func(waiting *exchange.Request) bool { return g.stays(c, m, waiting) }
	replays, continues := req.Replays, load.Rank == exchange.Continuation
	var queued time.Duration
	var unfinished bool
	req.OnSend(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if queued = g.now().Sub(now); !unfinished && !continues {
			unfinished = true
			m.unfinished++
		}
	})
	load.OnDelivered(func(exchange.Delivery) {
		g.mu.Lock()
		defer g.mu.Unlock()
		// A client that waits for its answer asks no faster than it is served, so
		// the estimate alone would hide a fleet that keeps the queue full.
		m.demand.add(min(queued, cost), g.now())
		m.serve(replays, continues, g.now())
	})
	req.OnEnd(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		// Informers retry what an apiserver turns away, as while it starts, without being a storm.
		switch failed := req.Status >= http.StatusInternalServerError; {
		case !unfinished:
		case req.Status/100 == 4, failed && g.now().Sub(now)-queued < slowFailure:
			m.unfinished = max(m.unfinished-1, 0)
		case failed:
			m.timedOut = true
		}
		g.loadEnded(m, req)
	})
	return c.includes(fleet, m)
}

// stays counts the retry that a refusal would have brought. That helps to name a storm, but
// brings the client no closer to being part of it. Informers that are slow to decode look the
// same, so their first loads stay until the fleet is seen to ask again by itself.
func (g *Guard) stays(c *crowd, m *member, req *exchange.Request) bool {
	cost := req.Load.Cost()
	g.mu.Lock()
	defer g.mu.Unlock()
	m.held = true
	m.demand.add(cost, g.now())
	fleet := c.fleetOf(m)
	if !c.includes(fleet, m) {
		return true
	}
	demote(req)
	return m.asks == 1 && !c.insistent[fleet]
}

// loadEnded is called with the mutex held.
func (g *Guard) loadEnded(m *member, req *exchange.Request) {
	if forbidden(req) {
		m.forbidden = true
	}
	if req.Replays && req.Status/100 <= 2 && g.now().Sub(m.servedAt) < settleTime {
		m.streaming = false // it only came for the replay
	}
}

func forbidden(req *exchange.Request) bool {
	return req.Refusal == "" && (req.Status == http.StatusUnauthorized || req.Status == http.StatusForbidden)
}
