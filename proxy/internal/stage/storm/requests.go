package storm

import (
	"net/http"

	"seawall.dev/seawall/proxy/internal/exchange"
)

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

// kindOf says how a request that is neither a heavy load nor a watch is tracked, if at all.
func (g *Guard) kindOf(req *exchange.Request) (_ kind, tracked bool) {
	if req.Work() >= exchange.HeavyCost {
		return heavyRequests, ordinary(req) && req.Load == nil
	}
	return lightRequests, ordinary(req) && (g.lightStorm.Load() || g.strained())
}

// countAsked adds a request to the demand of everything. A costly one that is forbidden
// is taken back, or anyone could make a storm look small.
func (g *Guard) countAsked(req *exchange.Request) {
	cost := req.Work()
	if g.asked.Add(int64(cost)); cost >= exchange.HeavyCost {
		req.OnEnd(func() {
			if forbidden(req) {
				g.asked.Add(int64(-cost))
			}
		})
	}
}

// admitRequest counts a read or a write, and reports whether it is part of a storm.
func (g *Guard) admitRequest(req *exchange.Request) bool {
	k, tracked := g.kindOf(req)
	if !tracked {
		return false
	}
	key, cost, now := crowdKey{k, req.Shape()}, req.Work(), g.now()
	g.mu.Lock()
	defer g.mu.Unlock()
	c, m := g.join(key, memberOf(req), req.Level, req.Info.Namespace)
	if m == nil {
		return false
	}
	m.demand.add(cost, now)
	m.ask(false, now)
	req.OnEnd(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		switch {
		case req.Status/100 == 2:
			m.served++
		case forbidden(req):
			m.demand.add(-cost, g.now())
			m.asks--
		}
	})
	return c.includes(c.fleetOf(m), m)
}

// admitWatch has a watch's events counted, and reports whether its like is a storm.
func (g *Guard) admitWatch(req *exchange.Request) bool {
	if req.Load == nil {
		resumed := func() { g.watches.Set(newWatchKey(req), g.now(), memberLifetime) }
		req.OnMirrored(resumed)
		req.OnResponse(func(response *http.Response) {
			if response.StatusCode == http.StatusOK {
				resumed()
			}
		})
	}
	level, judged := req.Level, ordinary(req)
	req.OnEvents(func(sent exchange.Events) {
		g.asked.Add(int64(sent.Cost))
		if !judged || sent.PerMinute < exchange.LightCost {
			return
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		if _, m := g.join(crowdKey{events, req.Shape()}, memberOf(req), level, req.Info.Namespace); m != nil {
			m.demand.add(sent.Cost, g.now())
			m.ask(false, g.now())
			m.served++
		}
	})
	return judged && g.wouldJoin(events, req)
}

// wouldJoin reports whether one more ask by req's client would be part of a storm.
func (g *Guard) wouldJoin(k kind, req *exchange.Request) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	c, m := g.standIn(k, req)
	if c == nil {
		return false
	}
	m.ask(false, g.now())
	return c.includes(c.fleetOf(m), m)
}
