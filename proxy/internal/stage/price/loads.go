package price

import (
	"slices"
	"time"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	costPerCachedScan = 500 * time.Nanosecond
	costPerEtcdScan   = 25 * time.Microsecond
	// unmeasuredCost is the price of a load of unknown size.
	unmeasuredCost = 10 * exchange.HeavyCost
)

// Loads with one key share an estimate, which is the larger of two: by the bytes returned before
// compression, and by the objects scanned.
type loadKey struct {
	shape                         exchange.Shape
	namespace                     string
	consistent, pinned, laterPage bool
	format                        format
}

func loadKeyOf(req *exchange.Request) loadKey {
	return loadKey{
		shape:      req.Load.Shape,
		namespace:  exchange.Clip(req.Info.Namespace),
		consistent: req.Load.Consistent,
		pinned:     req.Load.Pinned,
		laterPage:  req.Load.Rank == exchange.Continuation,
		format:     formatOf(req),
	}
}

func (k loadKey) collection() target {
	return target{group: k.shape.Group, resource: k.shape.Resource, namespace: k.namespace}
}

// narrow reports whether an index confines it to a few objects.
func (k loadKey) narrow() bool { return k.shape.Scope >= exchange.NodeScope && !k.pinned }

func (k loadKey) fromEtcd(size catalog.Size) bool {
	return size.Uncached || k.pinned && (!k.laterPage || !size.PagesCached) || k.consistent && size.ConsistentUncached
}

func (p *Pricer) priceLoad(req *exchange.Request) {
	load, k := req.Load, new(loadKeyOf(req)) // or each closure would keep a copy
	load.Cost = func() time.Duration { return p.loadCost(*k) }
	load.Likely = func() (time.Duration, bool) { return p.likelyCost(*k) }
	load.Grew = func(bytes int64) { p.learnLoad(*k, k.format.cost(bytes), false) }
	load.OnDelivered(func(d exchange.Delivery) {
		if !d.FromMemory {
			p.learnLoad(*k, k.format.cost(d.Bytes), d.Complete)
		}
	})
}

// Learn takes the cost of a load whose size is not known, as in an audit log. That has only times,
// which neighbours can lengthen, so the least of the last few is believed.
func (p *Pricer) Learn(req *exchange.Request, cost time.Duration) {
	k := loadKeyOf(req)
	if e, known := p.loads.Get(k); known {
		copy(e.logged[1:], e.logged[:])
		e.logged[0] = cost
		cost = slices.Min(e.logged[:])
	} else {
		p.loads.Set(k, &estimate{logged: [4]time.Duration{cost}}, estimateLifetime)
		cost = 0
	}
	p.learnLoad(k, max(cost, exchange.LightCost), true)
}

func (p *Pricer) loadReason(k loadKey) string {
	switch e, known := p.loads.Get(k); {
	case p.loadCost(k) == scanCost(k, p.size(k.shape.Group, k.shape.Resource)):
		return "the apiserver looks at every object of the resource to answer it"
	case known && e.value() == p.loadCost(k):
		return "learned from responses to this shape, namespace and encoding"
	default:
		return "not measured yet, so assumed from its scope and the apiserver's object counts"
	}
}

func (p *Pricer) loadCost(k loadKey) time.Duration {
	size := p.size(k.shape.Group, k.shape.Resource)
	e, known := p.loads.Get(k)
	if known && e.measured.Load() {
		return max(e.value(), scanCost(k, size))
	}
	cautious, _ := p.assume(k, size)
	if known {
		return max(cautious, e.value())
	}
	return cautious
}

func (p *Pricer) likelyCost(k loadKey) (likely time.Duration, unmeasured bool) {
	e, known := p.loads.Get(k)
	if k.narrow() || known && e.measured.Load() {
		return p.loadCost(k), false
	}
	_, likely = p.assume(k, p.size(k.shape.Group, k.shape.Resource))
	if known {
		likely = max(likely, e.value())
	}
	return likely, true
}

// assume prices a load that was never measured. The objects of the whole resource cap
// what it returns, and most namespaces hold few of them.
func (p *Pricer) assume(k loadKey, size catalog.Size) (cautious, likely time.Duration) {
	least := max(exchange.LightCost, scanCost(k, size))
	if k.narrow() {
		return least, least
	}
	objects := size.Objects
	if k.shape.PageSize > 0 {
		objects = min(objects, k.shape.PageSize)
	}
	if largest, seen := p.largest.Get(k.collection()); seen {
		least = max(least, largest) // or each new selector or limit would pass for a light load once
	}
	switch capped := k.format.cost(objects * size.ObjectBytes); {
	case !size.Counted:
		return max(least, unmeasuredCost), least
	case k.shape.Scope == exchange.ClusterScope:
		return max(least, capped), max(least, capped)
	default:
		return max(least, min(capped, unmeasuredCost)), least
	}
}

// scanCost prices a load that looks at every object however little it returns. Nothing counts
// the objects of one namespace.
func scanCost(k loadKey, size catalog.Size) time.Duration {
	fromCache := time.Duration(size.Objects) * costPerCachedScan
	switch {
	case k.shape.Scope == exchange.ObjectScope && !k.pinned:
		return 0
	case k.format == table && k.shape.Scope == exchange.ClusterScope && k.shape.Selectors == "" && k.shape.PageSize == 0:
		return time.Duration(size.Objects) * costPerEtcdScan // a row takes as long as decoding its object
	case k.shape.Verb == "watch" && !size.Uncached:
		return fromCache // a replay uses no index, not even that of namespaces
	case k.shape.Selectors == "", k.namespace != "":
		return 0
	case k.fromEtcd(size):
		return time.Duration(size.Objects) * costPerEtcdScan
	case k.narrow():
		return 0
	default:
		return fromCache
	}
}

func (p *Pricer) learnLoad(k loadKey, cost time.Duration, complete bool) {
	p.learning.Lock()
	defer p.learning.Unlock()
	if largest, _ := p.largest.Get(k.collection()); cost >= exchange.HeavyCost && cost > largest && !k.narrow() && perByte[k.format] == 1 {
		p.largest.Set(k.collection(), cost, estimateLifetime)
	}
	e, ok := p.loads.Get(k)
	if !ok {
		e = new(estimate)
	}
	if !complete && cost <= max(e.value(), exchange.HeavyCost) {
		return
	}
	e.update(cost, complete, p.config.Now())
	p.loads.Set(k, e, estimateLifetime)
}
