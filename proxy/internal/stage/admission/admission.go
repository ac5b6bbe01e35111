// Package admission gives each request its seat in the window of its group of apiservers. The
// package window has the law.
package admission

import (
	"cmp"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/queue/window"
)

// Config sets up a Controller.
type Config struct {
	// Prefix starts the names of its pools.
	Prefix string
	Window *window.Window
	Queue  pool.Queue
	// These cap the requests in flight for each upstream, unless they are zero.
	MaxReads, MaxWrites, MaxReviews int
}

// A Controller is the stage for one group.
type Controller struct {
	window                 *window.Window
	queue                  pool.Queue
	reads, writes, reviews *countCap
}

// New returns a controller.
func New(config Config, registry prometheus.Registerer) *Controller {
	return &Controller{
		window: config.Window, queue: config.Queue, reads: newCap("reads", config.MaxReads, config, registry),
		writes: newCap("writes", config.MaxWrites, config, registry), reviews: newCap("reviews", config.MaxReviews, config, registry),
	}
}

// SetShares changes each level's part.
func (c *Controller) SetShares(shares []int) {
	c.window.SetShares(shares)
	for _, limit := range []*countCap{c.reads, c.writes, c.reviews} {
		if limit != nil {
			limit.SetShares(shares)
		}
	}
}

func (c *Controller) claimOf(req *exchange.Request) fairqueue.Claim {
	claim, load, price := pool.ClaimOf(req), req.Load, &req.Price
	if req.Kind == exchange.Probe { // a balancer's must pass a storm, and a flood must get no more than a share
		claim.Level, claim.Workload = int(exchange.Heartbeats), "health probes"
	}
	if load != nil {
		claim.Rank = int(load.Rank)
		if fleet := cmp.Or(load.Fleet, claim.Workload); fleet != claim.Workload {
			claim.Workload, claim.Client = fleet, claim.Workload+" "+claim.Client
		}
	}
	if price.Feared > 0 {
		claim.Workload += " (unmeasured)" // it may only be waiting, and must not hold up its sender's other requests
	}
	claim.Need = c.window.Need(price.FearedWork(), isFirst(load))
	switch {
	case price.Estimate != nil, load != nil:
		price := new(*price) // a claim may outlast its request
		claim.Renew = func() fairqueue.Need { return c.window.Need(price.FearedWork(), isFirst(load)) }
	case req.Kind == exchange.Write:
		claim.Weight = c.window.Need(price.Work()+price.Events, false).Weight
	}
	return claim
}

// isFirst reports whether a load may delay others by more, since its like end by themselves.
func isFirst(load *exchange.Load) bool {
	return load != nil && load.Rank != exchange.Repeat && (load.Verdict == nil || !load.Verdict.Storm.Load())
}

// neverWaits is for heartbeats, which rates bound.
func neverWaits(req *exchange.Request) bool {
	return req.Exempt() || req.Level == exchange.Heartbeats && req.Kind != exchange.Probe && !req.Price.Heavy()
}

func reasonFor(req *exchange.Request) exchange.Reason {
	if req.Load != nil && req.Price.Heavy() {
		return "queue-heavy-loads"
	}
	return "queue-work"
}

func (c *Controller) take(req *exchange.Request, claim fairqueue.Claim) (*fairqueue.Seat, *status.Refusal) {
	if neverWaits(req) {
		seat, _ := c.window.Force(claim)
		return seat, nil
	}
	return c.window.Take(req, claim, reasonFor(req))
}

// Delay returns about how long a request would wait for its seat.
func (g Groups) Delay(req *exchange.Request) time.Duration {
	c := g.Of(req)
	return c.window.Delay(c.claimOf(req))
}

// SeatReview is for a review, which takes the turn of whom it is about. Call leave once it is answered.
func (c *Controller) SeatReview(req *exchange.Request, claim fairqueue.Claim) (leave func(), _ *status.Refusal) {
	counted, refusal := c.reviews.take(req, claim)
	if refusal != nil {
		return nil, refusal
	}
	// A review must not wait behind the LISTs that its answer would spare.
	claim.Workload, claim.Need = "reviews about "+claim.Workload, c.window.Need(exchange.LightCost, false)
	seat, refusal := c.take(req, claim)
	if refusal != nil {
		counted.Release()
		return nil, refusal
	}
	return func() { seat.Release(); counted.Release() }, nil
}

func (c *Controller) serve(w http.ResponseWriter, req *exchange.Request, next exchange.Handler) {
	if req.Kind == exchange.Review {
		next(w, req) // the review cache has seated it
		return
	}
	counted, refusal := c.capOf(req).take(req, pool.ClaimOf(req))
	defer counted.Release()
	claim := c.claimOf(req)
	if req.Load != nil {
		claim.Stay, claim.Withdraw = c.queue.Hold(req), req.Withdraw
	}
	var seat *fairqueue.Seat
	if refusal == nil {
		seat, refusal = c.take(req, claim)
	}
	switch {
	case refusal != nil:
		refusal.Write(w, req)
	case !req.Withdrawn:
		(&seated{window: c.window, seat: seat, counted: counted, need: claim.Need, renew: claim.Renew}).serve(w, req, next)
	}
}

// Groups is the stage that gives each upstream group its own window, so that one
// group's room is never spent on another's apiservers.
type Groups struct {
	Controllers map[string]*Controller
	// Serving returns the group that takes a group's requests at present.
	Serving func(group string) string
}

// Of returns the controller for a request.
func (g Groups) Of(req *exchange.Request) *Controller { return g.Controllers[g.Serving(req.Group)] }

// Wrap puts the stage before next.
func (g Groups) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) { g.Of(req).serve(w, req, next) }
}
