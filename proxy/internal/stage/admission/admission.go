// Package admission bounds the work in flight upstream.
//
// Each kind of work has its own pool, because one kind can wait on another: a
// write waits on a webhook, which reads through seawall. No pool lends to
// another, so that chain cannot deadlock. Some pools count requests, and bound how
// many may wait on the apiserver. The others weigh each request by its price.
//
// Priority alone protects nobody from heavy loads: a few at once slow every
// request, whatever its level. Their pool is therefore a strict bound across all
// levels, and only the order of its queue follows priority.
package admission

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/capacity"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/keeper"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// Seats per upstream for the pools that have no flag.
const (
	streamSeats     = 200
	aggregatedSeats = 100
	probeSeats      = 16
)

// Capacity knows how much the upstreams can take.
type Capacity interface {
	Place(weight float64, patient bool) capacity.Place
	Press()
	Watch()
	Calm() bool
	Rest(worked time.Duration) time.Duration
}

// Keepers bound the heavy loads of all replicas, while they are Kept.
type Keepers interface {
	Kept() bool
	Ask(context.Context, keeper.Claim) (keeper.Grant, error)
}

// Config sizes the pools. Seats are per upstream.
type Config struct {
	// Group names the upstreams that the pools are for.
	Group      string
	ReadSeats  int
	WriteSeats int
	Queue      pool.Queue
	Tolerances capacity.Tolerances
	Capacity   Capacity
	Keepers    Keepers
}

// A Controller is the stage that makes requests wait for a seat.
type Controller struct {
	config  Config
	scouts  scouts
	parking parking
	rests   rests
	asking  asking

	reads, writes, streams, aggregated, probes *pool.Pool
	work, fanOut, lightLoads, heavyLoads       *pool.Pool
}

// New returns a controller that needs Resize before it is used.
func New(config Config, registry prometheus.Registerer) *Controller {
	prefix := config.Group + "/"
	if config.Group == exchange.DefaultGroup {
		prefix = ""
	}
	counted := func(name string) *pool.Pool { return pool.New(prefix+name, 0, config.Queue, registry) }
	weighed := func(name string, lifetime time.Duration) *pool.Pool {
		return pool.NewWeighed(prefix+name, lifetime, config.Capacity.Press, config.Queue, registry)
	}
	return &Controller{
		config: config, scouts: scouts{out: map[collection]chan struct{}{}},
		reads: counted("reads"), writes: counted("writes"), streams: counted("streams"), aggregated: counted("aggregated"), probes: counted("probes"),
		work: weighed("work", workTime), fanOut: weighed("fan-out", workTime), lightLoads: weighed("light-loads", 0),
		heavyLoads: pool.NewStrict(prefix+"heavy-loads", config.Queue, registry),
	}
}

// Resize fits the pools to the upstreams that are ready.
func (c *Controller) Resize(size capacity.Size) {
	for p, seats := range map[*pool.Pool]int{
		c.reads: c.config.ReadSeats, c.writes: c.config.WriteSeats, c.streams: streamSeats, c.aggregated: aggregatedSeats, c.probes: probeSeats,
	} {
		p.SetLimits(fairqueue.SpareQuarter(seats * size.Upstreams))
	}
	for _, p := range []*pool.Pool{c.work, c.fanOut, c.lightLoads} {
		p.SetLimits(fairqueue.SpareQuarter(max(1, int(inGETs(size.Work)))))
	}
	c.heavyLoads.SetLimits(fairqueue.Limits{Seats: size.HeavySeats, PerWorkload: size.HeavySeats + parkedPerWorkload})
}

// SetShares changes each level's part of every pool.
func (c *Controller) SetShares(shares []int) {
	for _, p := range []*pool.Pool{c.reads, c.writes, c.streams, c.aggregated, c.probes, c.work, c.fanOut, c.lightLoads, c.heavyLoads} {
		p.SetShares(shares)
	}
}

// HeavyDemand counts the heavy seats in use, and the loads that wait for one.
func (c *Controller) HeavyDemand() (loads int) {
	_, levels := c.heavyLoads.Usage()
	for _, use := range levels {
		loads += use.Held + use.Queued
	}
	return loads
}

// HeavyLoadsWait reports whether a heavy load would have to wait at present.
func (c *Controller) HeavyLoadsWait() bool { return c.heavyLoads.Full() }

// Delay returns about how long a load would wait for its seat.
func (c *Controller) Delay(req *exchange.Request) time.Duration {
	waitsIn, claim := c.lightLoads, pool.ClaimOf(req)
	if c.needOf(req, true).heavy {
		waitsIn, claim.Workload = c.heavyLoads, cmp.Or(req.Load.Fleet, claim.Workload)
	}
	// A light load keeps its seat for longer than it works.
	return time.Duration(waitsIn.Ahead(claim)) * max(req.Work(), exchange.HeavyCost)
}

// Wrap puts the stage before next.
func (c *Controller) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		switch {
		case req.Kind == exchange.Review, req.Exempt():
			next(w, req) // the review cache has seated a review
		case req.Load != nil && (req.Load.Shape.Scope != exchange.ObjectScope || req.Load.Heavy()):
			c.serveLoad(w, req, next)
		case req.Kind == exchange.Stream:
			c.streams.Serve(w, req, pool.ClaimOf(req), next)
		case req.Aggregated:
			c.aggregated.Serve(w, req, pool.ClaimOf(req), next)
		case req.Kind == exchange.Probe:
			c.probes.Serve(w, req, pool.ClaimOf(req), next)
		case req.Kind == exchange.Write:
			c.serveWrite(w, req, next)
		default:
			c.serveWork(w, req, c.reads, next)
		}
	}
}

// Groups is the stage that gives each upstream group its own pools, so that one
// group's seats are never spent on another's apiservers.
type Groups struct {
	Controllers map[string]*Controller
	// Serving returns the group that takes a group's requests at present.
	Serving func(group string) string
}

// Wrap puts the stage before next.
func (g Groups) Wrap(next exchange.Handler) exchange.Handler {
	handlers := map[string]exchange.Handler{}
	for name, controller := range g.Controllers {
		handlers[name] = controller.Wrap(next)
	}
	return func(w http.ResponseWriter, req *exchange.Request) { handlers[g.Serving(req.Group)](w, req) }
}
