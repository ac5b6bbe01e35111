package price

import (
	"cmp"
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

// An awaited estimate is one that no answer has yet taught anything. It is kept only while a request
// has it, since anyone can ask for one.
type awaited struct {
	*estimate
	requests int
}

// share returns the estimate that a request has in common with its like.
func (p *Pricer) share(req *exchange.Request, k loadKey) *exchange.Estimate {
	if e, known := p.loads.Get(k); known {
		return &e.Estimate
	}
	if req.Explanation != nil {
		return nil
	}
	p.learning.Lock()
	defer p.learning.Unlock()
	e := p.estimateOf(k)
	p.awaited[k] = awaited{e, p.awaited[k].requests + 1}
	req.OnEnd(func() {
		p.learning.Lock()
		defer p.learning.Unlock()
		a := p.awaited[k]
		a.requests--
		if p.awaited[k] = a; a.requests == 0 {
			delete(p.awaited, k)
		}
	})
	return &e.Estimate
}

// estimateOf needs the pricer's mutex.
func (p *Pricer) estimateOf(k loadKey) *estimate {
	e, _ := p.loads.Get(k)
	return cmp.Or(e, p.awaited[k].estimate, new(estimate))
}
