package admission

import (
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// workTime is how long a read or a write counts as work in flight. One that takes longer
// is waiting for something, such as a webhook or its client.
const workTime = 100 * time.Millisecond

// inGETs returns a cost in the seats of a weighed pool.
func inGETs(cost time.Duration) float64 { return float64(cost) / float64(exchange.LightCost) }

func weighedClaim(req *exchange.Request, cost time.Duration) fairqueue.Claim {
	claim := pool.ClaimOf(req)
	claim.Weight = inGETs(cost)
	return claim
}

// serveWork weighs a request until its answer is through, and counts it until that begins.
// A watch weighs until its seat expires, since the events that it missed come first.
func (c *Controller) serveWork(w http.ResponseWriter, req *exchange.Request, counted *pool.Pool, next exchange.Handler) {
	// The bound is there for the control plane's sake, whose requests keep their own pace.
	if req.Level > exchange.ControlPlane {
		seat, refusal := c.work.Take(req, weighedClaim(req, max(req.Work(), req.Price.Feared)))
		if refusal != nil {
			refusal.Write(w, req)
			return
		}
		defer func() {
			if req.Sequel() == nil {
				seat.Release()
			}
		}()
	}
	counted.Serve(w, req, pool.ClaimOf(req), next)
}

// serveWrite first paces a write by the events that it will cause. Nothing tells when
// those have gone out, so the seat of a write that succeeds is left to expire.
func (c *Controller) serveWrite(w http.ResponseWriter, req *exchange.Request, next exchange.Handler) {
	if req.Price.Events >= exchange.LightCost {
		c.config.Capacity.Watch() // events can hurt long before the pool is full
		seat, refusal := c.fanOut.Take(req, weighedClaim(req, req.Price.Events))
		if refusal != nil {
			refusal.Write(w, req)
			return
		}
		defer func() {
			// Or anyone could hold it by hanging up before the apiserver says no.
			if req.Status/100 != 2 {
				seat.Release()
			}
		}()
	}
	c.serveWork(w, req, c.writes, next)
}
