// Package price estimates what each request costs the apiserver, in its time: a load
// by what it returns and scans, a read or a write by the size of its object, a write
// also by the watchers that it wakes, and a watch by the events that it is sent.
//
// Only what can be counted is priced. Elapsed time includes waiting.
package price

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/exchange"
)

// Config sets up a Pricer.
type Config struct {
	SizeOf func(schema.GroupResource) catalog.Size
	// Replicas returns how many there are, this one included.
	Replicas func() int
	// MaxEstimates bounds each table.
	MaxEstimates int
	Now          exchange.Clock
}

// A Pricer is the stage that prices requests.
type Pricer struct {
	config Config

	learning sync.Mutex
	loads    *cache.Cache[loadKey, *estimate]
	awaited  map[loadKey]awaited
	sizes    *sizes
	feeds    *cache.Cache[feedKey, *estimate]
	audience audience
}

// A target is a resource, narrowed by whichever other fields are set.
type target struct{ group, resource, subresource, namespace, name string }

// clipped returns a copy that a table may keep.
func (t target) clipped() target {
	return target{exchange.Clip(t.group), exchange.Clip(t.resource), exchange.Clip(t.subresource), exchange.Clip(t.namespace), exchange.Clip(t.name)}
}

// New returns a pricer that has measured nothing.
func New(config Config) *Pricer {
	return &Pricer{
		config: config, loads: cache.New[loadKey, *estimate](config.MaxEstimates), awaited: map[loadKey]awaited{},
		sizes: newSizes(config.MaxEstimates / 8), feeds: cache.New[feedKey, *estimate](config.MaxEstimates / 8),
		audience: audience{watchers: map[target]int{}},
	}
}

// Price gives a request its cost.
func (p *Pricer) Price(req *exchange.Request) {
	if p.price(req); req.Explanation == nil {
		return
	}
	if req.Explanation.CostReason = reasonFor(req); req.Explanation.HideCost {
		req.Price = exchange.Price{}
	}
}

func (p *Pricer) price(req *exchange.Request) {
	if req.Load != nil {
		p.priceLoad(req)
	}
	switch {
	case req.Aggregated: // another server's work
	case req.Kind == exchange.Watch:
		p.priceWatch(req)
	case req.Kind == exchange.Read:
		req.Price.Answer = p.readCost(req)
	case req.Kind == exchange.Write:
		req.Price = p.writePrice(req)
	}
	// No rule about cost may come to match a heartbeat of a usual size, or because of what others watch.
	if req.CallerLevel == exchange.Heartbeats {
		if req.Price.Events = 0; req.Price.Answer < exchange.HeavyCost {
			req.Price.Answer = 0
		}
	}
}

// PriceBody corrects the price of a write whose body was not announced.
func (p *Pricer) PriceBody(req *exchange.Request) {
	if req.Kind == exchange.Write && req.ContentLength < 0 {
		p.Price(req)
	}
}

// reasonFor says how the cost of req is known.
func reasonFor(req *exchange.Request) string {
	switch {
	case req.Load != nil:
		return loadReason(&req.Price)
	case req.Aggregated, req.CallerLevel == exchange.Heartbeats && !req.Price.Heavy():
	case req.Kind == exchange.Watch:
		return "opening it, and the events that such a watch is lately sent in a minute"
	case req.Kind == exchange.Write:
		return "a write, by the size of its object and the watchers that it wakes"
	case req.Kind == exchange.Read && req.Price.Answer > exchange.LightCost:
		return "learned from the size of this object"
	}
	return "nothing is known to make it cost more than a GET"
}

func (p *Pricer) size(group, resource string) catalog.Size {
	size := p.config.SizeOf(schema.GroupResource{Group: group, Resource: resource})
	if size.ObjectBytes == 0 {
		const assumed = 4 << 10
		size.ObjectBytes = assumed
	}
	return size
}

func bytesCost(bytes int64) time.Duration { return time.Duration(bytes) * exchange.CostPerByte }
