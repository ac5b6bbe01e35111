package mirror

import (
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
)

const (
	// wholeCost stands for a load of a whole resource that was never measured, and for a watch
	// of one, which is a promise of work.
	wholeCost = 20 * exchange.HeavyCost
	// Demand is worth a copy at this part of what a policy calls a storm, or else at usualDemand.
	stormsPerDemand, usualDemand = 5, 100 * time.Millisecond
)

func costOf(req *exchange.Request, q *query) time.Duration {
	cost, unmeasured := req.Price.LikelyWork()
	if req.Scope == exchange.ClusterScope && (q.watch || unmeasured) {
		return max(cost, wholeCost)
	}
	return cost
}

func (m *Mirror) lists(q *query) bool {
	return m.config.Copies.Choice().Lists(q.key.Resource.GroupResource())
}

func (m *Mirror) opensOnDemand(q *query) bool {
	return m.config.Copies.Choice().Auto && m.config.Provable(q.key.Resource.GroupResource())
}

// find returns the copy for a request, or nil. A request counts towards one once the apiserver has
// answered it. One that would first have to queue is reviewed instead, or a storm would never count.
func (m *Mirror) find(req *exchange.Request, q *query) *copies.Entry {
	set := m.config.Copies
	switch e := set.Find(q.key); {
	case e != nil && e.Live():
		return e
	case m.lists(q):
		if e == nil && m.allowed(req) {
			return set.Open(q.key)
		}
	case e != nil && e.State() != copies.TooLarge: // no demand would open it yet
	case m.opensOnDemand(q) && req.Load != nil && m.config.Delay(req) > 0 && !set.Counted(q.key, req.Client) && m.allowed(req):
		m.countRequest(req, q)
		return set.Find(q.key)
	}
	return nil
}

// countWhenAnswered is for a request that is about to be forwarded.
func (m *Mirror) countWhenAnswered(req *exchange.Request, q *query) {
	req.OnResponse(func(response *http.Response) {
		if response.StatusCode == http.StatusOK {
			m.countRequest(req, q)
		}
	})
}

// countRequest takes one that the apiserver allows, and counts it only once.
func (m *Mirror) countRequest(req *exchange.Request, q *query) {
	if q.counted {
		return
	}
	q.counted = true
	use := copies.Use{Client: req.Client, Storming: req.InStorm(), Cost: costOf(req, q), Direct: q.direct}
	if q.freshness == resumed {
		use.Since = q.revision
	}
	m.count(req, q, use)
}

// count opens the copy if that use makes it wanted.
func (m *Mirror) count(req *exchange.Request, q *query, use copies.Use) {
	set := m.config.Copies
	set.Count(q.key, use)
	if !req.Observed() && m.opensOnDemand(q) && set.Find(q.key) == nil && set.Wanted(q.key) {
		set.Open(q.key)
	}
}
