// Package price estimates what each load costs the apiserver, in its time.
//
// An estimate is the largest of three: the bytes returned before compression,
// the objects scanned, and the time that the apiserver took. It is kept per
// shape, namespace and encoding. It rises at once, even mid-response, but falls
// only on complete responses and only slowly, so a caller cannot talk a price
// down and then abuse it. A load that was never measured is heavy.
package price

import (
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/exchange"
)

// What work costs, to the order of magnitude that sorts heavy from light.
// Fairness does not rest on these: seats are charged for the time really held.
const (
	costPerCachedScan = 500 * time.Nanosecond
	costPerEtcdScan   = 25 * time.Microsecond
	unmeasuredCost    = 10 * exchange.HeavyCost
	assumedObjectSize = 4 << 10
)

const (
	estimateLifetime = time.Hour
	// An estimate loses at most half of its excess per halfLife, and per response.
	halfLife = 30 * time.Second
	// A consistent read can sit this long, at no cost, until the watch cache
	// hears that it is current.
	progressWait = 110 * time.Millisecond
)

// A Pricer is the stage that prices loads.
type Pricer struct {
	sizeOf    func(schema.GroupResource) catalog.Size
	lightTime func() time.Duration
	now       exchange.Clock
	estimates *cache.Cache[key, *estimate]
	learning  sync.Mutex
}

type key struct {
	shape               exchange.Shape
	namespace           string
	consistent, pinned  bool
	protobuf, converted bool
}

// New returns a pricer that has measured nothing. lightTime returns how long a
// light request takes at present, which a load is not blamed for.
func New(sizeOf func(schema.GroupResource) catalog.Size, lightTime func() time.Duration, maxEstimates int, now exchange.Clock) *Pricer {
	return &Pricer{sizeOf: sizeOf, lightTime: lightTime, now: now, estimates: cache.New[key, *estimate](maxEstimates)}
}

// Price gives a load its cost, and learns from its response.
func (p *Pricer) Price(req *exchange.Request) {
	if req.Rehearsal != nil {
		req.Rehearsal.CostReason = p.reason(req)
	}
	load := req.Load
	switch {
	case load == nil:
	case req.Rehearsal != nil && req.Rehearsal.HideCost:
		load.Cost = func() time.Duration { return exchange.LightCost }
	default:
		k := keyOf(req)
		load.Cost = func() time.Duration { return p.cost(k) }
		load.Grew = func(bytes int64) { p.learn(k, exchange.Delivery{Bytes: bytes}) }
		load.OnDelivered(func(d exchange.Delivery) { p.learn(k, d) })
	}
}

// reason says how the cost of req is known.
func (p *Pricer) reason(req *exchange.Request) string {
	if req.Load == nil {
		return "the apiserver returns no collection of its own for it, so it counts as a GET"
	}
	k := keyOf(req)
	switch _, measured := p.estimates.Get(k); {
	case p.cost(k) == scanCost(k, p.size(k)):
		return "its selector is checked against every object of the resource"
	case measured:
		return "learned from responses to this shape, namespace and encoding"
	default:
		return "not measured yet, so assumed from its scope and the apiserver's object counts"
	}
}

func (p *Pricer) size(k key) catalog.Size {
	return p.sizeOf(schema.GroupResource{Group: k.shape.Group, Resource: k.shape.Resource})
}

func keyOf(req *exchange.Request) key {
	first, _, _ := strings.Cut(req.Header.Get("Accept"), ",")
	return key{
		shape:      req.Load.Shape,
		namespace:  exchange.Clip(req.Info.Namespace),
		consistent: req.Load.Consistent,
		pinned:     req.Load.Pinned,
		protobuf:   strings.Contains(first, "protobuf"),
		converted:  strings.Contains(first, "as="),
	}
}

func (p *Pricer) cost(k key) time.Duration {
	size := p.size(k)
	if e, ok := p.estimates.Get(k); ok {
		return max(time.Duration(e.cost.Load()), scanCost(k, size))
	}
	return max(seed(k, size), scanCost(k, size))
}

// seed prices a load that was never measured. Counts lag, so they can only
// raise the price.
func seed(k key, size catalog.Size) time.Duration {
	switch {
	case k.shape.Scope >= exchange.NodeScope && !k.pinned:
		return exchange.LightCost
	case k.shape.Scope != exchange.ClusterScope:
		return unmeasuredCost
	}
	objects := size.Objects
	if k.shape.PageSize > 0 {
		objects = min(objects, k.shape.PageSize)
	}
	if size.ObjectBytes == 0 {
		size.ObjectBytes = assumedObjectSize
	}
	return max(unmeasuredCost, time.Duration(objects*size.ObjectBytes)*exchange.CostPerByte)
}

// scanCost prices a selector that looks at every object however few it returns.
// How large one namespace is shows only in the time it takes.
func scanCost(k key, size catalog.Size) time.Duration {
	fromEtcd := size.Uncached || k.pinned || k.consistent && size.ConsistentUncached
	switch {
	case k.shape.Selectors == "", k.namespace != "", k.shape.Scope == exchange.ObjectScope && !k.pinned:
		return 0
	case fromEtcd:
		return time.Duration(size.Objects) * costPerEtcdScan
	case k.shape.Scope == exchange.NodeScope:
		return 0 // the watch cache has an index
	default:
		return time.Duration(size.Objects) * costPerCachedScan
	}
}

func (p *Pricer) learn(k key, d exchange.Delivery) {
	cost := exchange.LightCost + time.Duration(d.Bytes)*exchange.CostPerByte
	if d.FromMemory || !d.Complete && cost <= p.cost(k) {
		return
	}
	p.learning.Lock()
	e, ok := p.estimates.Get(k)
	if !ok {
		e = new(estimate)
	}
	worked := d.Upstream - p.lightTime()
	if k.consistent {
		worked -= progressWait
	}
	e.update(cost, worked, d.Complete, p.now())
	p.estimates.Set(k, e, estimateLifetime)
	p.learning.Unlock()
}

// An estimate is written under the pricer's mutex.
type estimate struct {
	cost    atomic.Int64
	updated time.Time
	// A response can be slow for the neighbours' sake, so only the least of the
	// last few times is believed.
	times [4]time.Duration
	next  int
}

func (e *estimate) update(cost, worked time.Duration, complete bool, now time.Time) {
	if complete {
		e.times[e.next%len(e.times)] = worked
		e.next++
		cost = max(cost, slices.Min(e.times[:]))
	}
	old := time.Duration(e.cost.Load())
	if cost < old {
		kept := math.Exp2(-min(1, float64(now.Sub(e.updated))/float64(halfLife)))
		cost += time.Duration(float64(old-cost) * kept)
	}
	e.cost.Store(int64(cost))
	e.updated = now
}
