package price

import (
	"slices"
	"time"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// A selector makes the apiserver look at each object, also at those that it does not return.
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

// collection is the key of the costliest heavy load of its collection, whatever the shape.
func (k loadKey) collection() loadKey {
	return loadKey{shape: exchange.Shape{Group: k.shape.Group, Resource: k.shape.Resource}, namespace: k.namespace}
}

// narrow reports whether an index confines it to a few objects.
func (k loadKey) narrow() bool { return k.shape.Scope >= exchange.NodeScope && !k.pinned }

func (k loadKey) fromEtcd(size catalog.Size) bool {
	return size.Uncached || k.pinned && (!k.laterPage || !size.PagesCached) || k.consistent && size.ConsistentUncached
}

func (p *Pricer) priceLoad(req *exchange.Request) {
	load, k := req.Load, new(loadKeyOf(req)) // or each listener would keep a copy
	size := p.size(k.shape.Group, k.shape.Resource)
	req.Price = exchange.Price{Answer: scanCost(*k, size), Estimate: p.share(req, *k)}
	if _, measured := req.Price.Estimate.Get(); !measured && !k.narrow() {
		req.Price.Cautious, req.Price.Likely = assume(*k, size)
		req.Price.Largest = p.share(req, k.collection())
	}
	load.OnGrown(func(bytes int64) { p.learnLoad(*k, k.format.cost(bytes), false) })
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
		p.learning.Lock()
		e = p.estimateOf(k)
		e.logged[0], cost = cost, 0
		p.loads.Set(k, e, estimateLifetime)
		p.learning.Unlock()
	}
	p.learnLoad(k, max(cost, exchange.LightCost), true)
}

func loadReason(price *exchange.Price) string {
	switch learned, _ := price.Estimate.Get(); price.Work() {
	case price.Answer:
		return "the apiserver looks at every object of the resource to answer it"
	case learned:
		return "learned from responses to this shape, namespace and encoding"
	default:
		return "not measured yet, so assumed from its scope and the apiserver's object counts"
	}
}

// assume prices a load that was never measured. The objects of the whole resource cap
// what it returns, and most namespaces hold few of them.
func assume(k loadKey, size catalog.Size) (cautious, likely time.Duration) {
	least := max(exchange.LightCost, scanCost(k, size))
	if k.narrow() {
		return least, least
	}
	objects := size.Objects
	if k.shape.PageSize > 0 {
		objects = min(objects, k.shape.PageSize)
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
	if cost >= exchange.HeavyCost && !k.narrow() && perByte[k.format] == 1 {
		if largest := p.estimateOf(k.collection()); cost > largest.value() {
			largest.Set(cost, false)
			p.loads.Set(k.collection(), largest, estimateLifetime)
		}
	}
	e := p.estimateOf(k)
	if !complete && cost <= max(e.value(), exchange.HeavyCost) {
		return
	}
	e.update(cost, complete, p.config.Now())
	p.loads.Set(k, e, estimateLifetime)
}
