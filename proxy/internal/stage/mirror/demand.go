package mirror

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
)

const (
	// These are the time constants of the averages. A copy must be quick to open, and a client
	// that lists twice in a row should not wait for a proof.
	copyMemory, shapeMemory = 2 * time.Second, 5 * time.Second
	// gatherTime is within how long the clients that open a copy must have come.
	gatherTime = 30 * time.Second
	// wholeCost stands for a load of a whole resource that was never measured, and for a watch
	// of one, which is a promise of work.
	wholeCost = 20 * exchange.HeavyCost
	// Demand is worth a copy, or a proof, at this part of what makes a storm.
	stormsPerDemand = 5
	mostDemands     = 4096
)

// A demand is what forwarding some requests costs the apiserver, or would.
type demand struct {
	memory  time.Duration
	mu      sync.Mutex
	rate    float64 // in seconds a second
	updated time.Time
	// These two are only of requests that the apiserver has allowed, so that no stranger
	// can have a copy opened. since is the earliest revision that one resumed from.
	clients copies.Crowd
	since   int64
	// queued has the loads that would rather have a copy than their turn at the apiserver.
	queued map[*recallable]struct{}
}

// add returns the rate as it was before.
func (d *demand) add(cost time.Duration, now time.Time) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := d.rate * math.Exp(-float64(now.Sub(d.updated))/float64(d.memory))
	d.rate, d.updated = before+float64(cost)/float64(d.memory), now
	return time.Duration(before * float64(time.Second))
}

// gather adds an allowed client. Once there are enough, it also returns the revision from
// which a copy could serve their watches, or zero.
func (d *demand) gather(member copies.Member, q *query, needed int) (since int64, enough bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.clients.Count(gatherTime) == 0 {
		d.since = 0
	}
	if q.freshness == resumed && (d.since == 0 || q.revision < d.since) {
		d.since = q.revision
	}
	if d.clients.Add(member, needed); d.clients.Count(gatherTime) < needed {
		return 0, false
	}
	since, d.since = d.since, 0
	return since, true
}

// A demandKey without a shape is for all requests of a copy.
type demandKey struct {
	copy      copies.Key
	scope     exchange.Scope
	selectors string
	shaped    bool
}

type demands struct {
	table *cache.Cache[demandKey, *demand]
	// costly is the rate, as a Duration, from which a demand counts.
	costly atomic.Int64
	now    exchange.Clock
}

// of may return two demands for one key when it is new or renewed, which loses a request or two.
func (all *demands) of(key demandKey) *demand {
	d, known := all.table.Get(key)
	if !known {
		if d = (&demand{memory: copyMemory}); key.shaped {
			d.memory = shapeMemory
		}
		all.table.Set(key, d, 24*time.Hour)
	}
	return d
}

// raise adds a cost, and reports whether the demand was costly without it.
func (all *demands) raise(key demandKey, cost time.Duration) bool {
	return all.of(key).add(cost, all.now()) >= time.Duration(all.costly.Load())
}

// isCostly changes nothing.
func (all *demands) isCostly(key demandKey) bool {
	_, known := all.table.Get(key)
	return known && all.raise(key, 0)
}

func shapeKey(req *exchange.Request, q *query) demandKey {
	return demandKey{q.key, req.Scope, req.Load.Shape.Selectors, true}
}

func costOf(req *exchange.Request, q *query) time.Duration {
	if req.Scope == exchange.ClusterScope && (q.watch || isUnmeasured(req.Load)) {
		return max(req.Work(), wholeCost)
	}
	return req.Work()
}

func isUnmeasured(load *exchange.Load) bool {
	_, unmeasured := load.Guess()
	return unmeasured
}

func mayBeHeavy(req *exchange.Request) bool {
	return req.Load != nil && (req.Load.Heavy() || req.Scope == exchange.ClusterScope && isUnmeasured(req.Load))
}

// find returns the copy for a request, or nil. It opens one that is listed, or that many
// clients need.
func (m *Mirror) find(req *exchange.Request, q *query) *copies.Entry {
	if e := m.config.Copies.Find(q.key); e != nil {
		return e
	}
	if m.wanted(req, q) && m.config.Allowed(req) != nil {
		return m.enlist(req, q)
	}
	return nil
}

// wanted counts a request that has no copy, and reports whether it should have one.
func (m *Mirror) wanted(req *exchange.Request, q *query) bool {
	return m.lists(q) || m.opensOnDemand(q) && m.demands.raise(demandKey{copy: q.key}, costOf(req, q))
}

func (m *Mirror) lists(q *query) bool {
	return m.config.Copies.Choice().Lists(q.key.Resource.GroupResource())
}

func (m *Mirror) opensOnDemand(q *query) bool {
	return m.config.Copies.Choice().Auto && m.config.Provable(q.key.Resource.GroupResource())
}

// enlist takes a request that the apiserver allows.
func (m *Mirror) enlist(req *exchange.Request, q *query) *copies.Entry {
	d, needed := m.demands.of(demandKey{copy: q.key}), m.config.Copies.FleetSize()
	if q.freshness == latest && !m.lists(q) {
		// Half of the crowd makes its shape costly, so that none of it is taken to be alone.
		m.demands.raise(shapeKey(req, q), 2*time.Duration(shapeMemory.Seconds()*float64(m.demands.costly.Load()))/time.Duration(needed))
	}
	since, enough := d.gather(copies.MemberOf(req), q, needed)
	if !enough && !m.lists(q) {
		return nil
	}
	defer d.recallAll()
	return m.config.Copies.Open(q.key, since)
}

// isAlone reports whether a request needs a proof, and the apiserver would answer it sooner
// and at no risk.
func (m *Mirror) isAlone(req *exchange.Request, q *query) bool {
	if q.freshness != latest || q.recalled || req.Storming || m.demands.isCostly(shapeKey(req, q)) {
		return false
	}
	if mayBeHeavy(req) {
		return !m.config.HeavyLoadsWait()
	}
	return !m.config.LightLoadsWait()
}

// countProved counts a request that needs a proof, once it is known to be allowed. A stranger
// could otherwise have everyone's wait for one.
func (m *Mirror) countProved(req *exchange.Request, q *query) {
	if q.freshness == latest {
		m.demands.raise(shapeKey(req, q), costOf(req, q))
	}
}
