package price

import (
	"strings"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	costPerCachedScan = 500 * time.Nanosecond
	costPerEtcdScan   = 25 * time.Microsecond
	// unmeasuredCost is the price of a load of unknown size.
	unmeasuredCost = 10 * exchange.HeavyCost
	// A consistent read can sit this long, at no cost, until the watch cache
	// hears that it is current.
	progressWait = 110 * time.Millisecond
)

// Loads with one key share an estimate, which is the largest of three: the bytes
// returned before compression, the objects scanned, and the time that the apiserver took.
type loadKey struct {
	shape                         exchange.Shape
	namespace                     string
	consistent, pinned, laterPage bool
	protobuf, converted           bool
}

func loadKeyOf(req *exchange.Request) loadKey {
	first, _, _ := strings.Cut(req.Header.Get("Accept"), ",")
	return loadKey{
		shape:      req.Load.Shape,
		namespace:  exchange.Clip(req.Info.Namespace),
		consistent: req.Load.Consistent,
		pinned:     req.Load.Pinned,
		laterPage:  req.Load.Rank == exchange.Continuation,
		protobuf:   strings.Contains(first, "protobuf"),
		converted:  strings.Contains(first, "as="),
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

// readsWhatItReturns reports whether the size of the response is known to show all the work.
func (k loadKey) readsWhatItReturns(size catalog.Size) bool {
	return size.Counted && !k.fromEtcd(size) && !k.converted && (k.narrow() || k.shape.Selectors == "")
}

func (p *Pricer) priceLoad(req *exchange.Request) {
	load, k := req.Load, new(loadKeyOf(req)) // or each closure would keep a copy
	load.Cost = func() time.Duration { return p.loadCost(*k) }
	load.Guess = func() (time.Duration, bool) { return p.guess(*k) }
	load.Grew = func(bytes int64) { p.learnLoad(*k, exchange.Delivery{Bytes: bytes}) }
	if k.shape.PageSize > 0 {
		size := p.size(k.shape.Group, k.shape.Resource)
		load.Whole = bytesCost(size.Objects * size.ObjectBytes)
	}

	// Loads that run together slow each other, and that is waiting and no cost.
	var mu sync.Mutex // a replay may end on a timer
	var together int32
	leave := func() int32 {
		mu.Lock()
		defer mu.Unlock()
		if together == 0 {
			return 1
		}
		most := max(together, p.loadsAtWork.Add(-1)+1)
		together = 0
		return most
	}
	req.OnSend(func() {
		mu.Lock()
		defer mu.Unlock()
		if together == 0 {
			together = p.loadsAtWork.Add(1)
		}
	})
	req.OnEnd(func() { leave() })
	load.OnDelivered(func(d exchange.Delivery) {
		d.Upstream -= p.config.LightTime()
		if k.consistent {
			d.Upstream -= progressWait
		}
		d.Upstream /= time.Duration(leave())
		if bytesCost(d.Bytes) < exchange.HeavyCost && k.readsWhatItReturns(p.size(k.shape.Group, k.shape.Resource)) {
			d.Upstream = 0 // it only waited, as in the apiserver's queue
		}
		p.learnLoad(*k, d)
	})
}

// Learn takes the cost of a load whose size is not known, as in an audit log.
func (p *Pricer) Learn(req *exchange.Request, cost time.Duration) {
	p.learnLoad(loadKeyOf(req), exchange.Delivery{Complete: true, Upstream: cost})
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

func (p *Pricer) guess(k loadKey) (likely time.Duration, unmeasured bool) {
	e, known := p.loads.Get(k)
	if k.narrow() || known && e.measured.Load() {
		return 0, false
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
	switch capped := exchange.LightCost + bytesCost(objects*size.ObjectBytes); {
	case !size.Counted:
		return max(least, unmeasuredCost), least
	case k.shape.Scope == exchange.ClusterScope:
		return max(least, capped), max(least, capped)
	default:
		return max(least, min(capped, unmeasuredCost)), least
	}
}

// scanCost prices a load that looks at every object however few it returns.
// How large one namespace is shows only in the time it takes.
func scanCost(k loadKey, size catalog.Size) time.Duration {
	fromCache := time.Duration(size.Objects) * costPerCachedScan
	switch {
	case k.shape.Scope == exchange.ObjectScope && !k.pinned:
		return 0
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

func (p *Pricer) learnLoad(k loadKey, d exchange.Delivery) {
	cost := exchange.LightCost + bytesCost(d.Bytes)
	if d.FromMemory {
		return
	}
	p.learning.Lock()
	defer p.learning.Unlock()
	if largest, _ := p.largest.Get(k.collection()); cost >= exchange.HeavyCost && cost > largest && !k.narrow() {
		p.largest.Set(k.collection(), cost, estimateLifetime)
	}
	e, ok := p.loads.Get(k)
	if !ok {
		e = new(estimate)
	}
	if !d.Complete && cost <= max(e.value(), exchange.HeavyCost) {
		return
	}
	e.update(cost, d.Upstream, d.Complete, p.config.Now())
	p.loads.Set(k, e, estimateLifetime)
}
