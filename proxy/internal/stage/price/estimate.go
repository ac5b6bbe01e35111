package price

import (
	"math"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	estimateLifetime = time.Hour
	// An estimate loses at most half of its excess per halfLife, and per response.
	halfLife = 30 * time.Second
)

// An estimate rises at once but falls slowly, so that a caller cannot talk a price down
// and then abuse it. It is written under the pricer's mutex.
type estimate struct {
	exchange.Estimate
	updated time.Time
	// logged has the latest costs that an audit log suggests.
	logged [4]time.Duration
}

func (e *estimate) value() time.Duration {
	cost, _ := e.Get()
	return cost
}

func (e *estimate) update(cost time.Duration, complete bool, now time.Time) {
	if old := e.value(); cost < old {
		kept := math.Exp2(-min(1, float64(now.Sub(e.updated))/float64(halfLife)))
		cost += time.Duration(float64(old-cost) * kept)
	}
	e.Set(cost, complete)
	e.updated = now
}

// awaiting returns the estimate that requests share until the first of them is answered.
func (p *Pricer) awaiting(k loadKey) *estimate {
	p.learning.Lock()
	defer p.learning.Unlock()
	return p.estimateOf(k)
}

// estimateOf needs the pricer's mutex.
func (p *Pricer) estimateOf(k loadKey) *estimate {
	e, known := p.loads.Get(k)
	if !known {
		e, known = p.unanswered.Get(k)
	}
	if !known {
		e = new(estimate)
		p.unanswered.Set(k, e, estimateLifetime)
	}
	return e
}
