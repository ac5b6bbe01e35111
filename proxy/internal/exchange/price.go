package exchange

import (
	"sync/atomic"
	"time"
)

// What work costs an apiserver, to the order of magnitude.
const (
	// LightCost is about what a GET costs, and HeavyCost where heavy begins.
	LightCost = 500 * time.Microsecond
	HeavyCost = 10 * LightCost
	// CostPerByte is what encoding and returning a byte costs.
	CostPerByte = 10 * time.Nanosecond
)

// EventCost returns what sending one event to one watcher costs. Its bytes are cheap,
// because the apiserver encodes it once for all of them.
func EventCost(bytes int64) time.Duration {
	const perEvent, perByte = 40 * time.Microsecond, 3 * time.Nanosecond
	return perEvent + time.Duration(bytes)*perByte
}

// An Estimate is what has been measured of requests that are alike. They share it, so that one which
// waits is priced by the answers that have come meanwhile.
type Estimate struct {
	cost     atomic.Int64
	measured atomic.Bool
}

// Get returns the cost, and whether a whole answer has been seen. Until then the cost is only the least.
func (e *Estimate) Get() (cost time.Duration, measured bool) {
	if e == nil {
		return 0, false
	}
	measured = e.measured.Load() // first, or an older cost could pass for measured
	return time.Duration(e.cost.Load()), measured
}

// Set replaces the cost. An estimate that has been measured stays so.
func (e *Estimate) Set(cost time.Duration, measured bool) {
	if e.cost.Store(int64(cost)); measured {
		e.measured.Store(true)
	}
}

// A Price is what a request is estimated to cost. The stage price writes it, and any goroutine
// may read a copy.
type Price struct {
	// Answer is the least work of answering. Estimate, if not nil, may come to say that it is more.
	Answer   time.Duration
	Estimate *Estimate
	// Likely and Cautious stand in for a load's estimate until that is measured. Cautious takes every
	// unseen namespace for a large one.
	Likely, Cautious time.Duration
	// Largest is the costliest load of its collection, which they are never under. Each new selector
	// or limit would otherwise pass for a light load once.
	Largest *Estimate
	// Feared does so for one of several requests at once for something of unknown size, and
	// only until FearedUntil if that is set.
	Feared      time.Duration
	FearedUntil time.Time
	// Events is what follows: the events that a write makes for its watchers, or those
	// that a resumed watch is sent in a minute. A replay has none, since rules take it for a LIST.
	Events time.Duration
	// ObjectBytes is the size of the object that a write is to, as far as that is known.
	ObjectBytes int64
}

func (p *Price) assuming(assumed time.Duration) (_ time.Duration, unmeasured bool) {
	cost, measured := p.Estimate.Get()
	if measured {
		assumed = 0
	} else if largest, _ := p.Largest.Get(); assumed > 0 {
		assumed = max(assumed, largest)
	}
	return max(LightCost, p.Answer, cost, assumed), assumed > 0
}

// Work returns what answering costs, by the estimate of the moment.
func (p *Price) Work() time.Duration {
	work, _ := p.assuming(p.Cautious)
	return work
}

// Heavy reports whether that is far more than a GET.
func (p *Price) Heavy() bool { return p.Work() >= HeavyCost }

// LikelyWork is less cautious than Work.
func (p *Price) LikelyWork() (_ time.Duration, unmeasured bool) { return p.assuming(p.Likely) }

// FearedWork returns the work that the window must have room for.
func (p *Price) FearedWork() time.Duration {
	assumed := p.Likely
	if p.Feared > 0 && (p.FearedUntil.IsZero() || time.Now().Before(p.FearedUntil)) {
		assumed = max(p.Cautious, p.Feared)
	}
	work, _ := p.assuming(assumed)
	return work
}

// Events is what an open watch was sent.
type Events struct {
	// Cost is since the last time, and PerMinute since the watch began.
	Cost, PerMinute time.Duration
}

// Cost returns the price that rules go by. The control plane's leaves out events, so that
// no rule comes to match it because of what others watch or write.
func (r *Request) Cost() time.Duration {
	if r.CallerLevel <= ControlPlane {
		return r.Price.Work()
	}
	return r.Price.Work() + r.Price.Events
}
