// Package admission bounds the requests in flight upstream.
//
// Each kind of work has its own pool, because one kind can wait on another: a
// write waits on a webhook, which reads through seawall. No pool lends to
// another, so that chain cannot deadlock.
//
// Priority alone protects nobody from heavy loads: a few at once slow every
// request, whatever its level. Their pool is therefore a strict bound across all
// levels, and only the order of its queue follows priority.
package admission

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// Seats per upstream for the pools that have no flag.
const (
	streamSeats     = 200
	aggregatedSeats = 100
	probeSeats      = 16
	// A light load can cost ten GETs, so their number follows the heavy limit.
	lightLoadsPerHeavySeat = 16
)

// Capacity knows how many heavy loads the upstreams can take.
type Capacity interface {
	Place() (upstream string, done func())
	Calm() bool
	Rest(worked time.Duration) time.Duration
}

// Config sizes the pools. Seats are per upstream.
type Config struct {
	// Group names the upstreams that the pools are for.
	Group      string
	ReadSeats  int
	WriteSeats int
	Queue      pool.Queue
	Capacity   Capacity
}

// A Controller is the stage that makes requests wait for a seat.
type Controller struct {
	config  Config
	parking parking
	rests   rests

	reads, writes, streams, aggregated, probes *pool.Pool
	lightLoads, heavyLoads                     *pool.Pool
}

// New returns a controller that needs Resize before it is used.
func New(config Config, registry prometheus.Registerer) *Controller {
	prefix := config.Group + "/"
	if config.Group == exchange.DefaultGroup {
		prefix = ""
	}
	named := func(name string) *pool.Pool { return pool.New(prefix+name, 0, config.Queue, registry) }
	return &Controller{
		config: config,
		reads:  named("reads"), writes: named("writes"), streams: named("streams"), aggregated: named("aggregated"), probes: named("probes"),
		lightLoads: named("light-loads"), heavyLoads: pool.NewStrict(prefix+"heavy-loads", config.Queue, registry),
	}
}

// Resize fits the pools to the upstreams that are ready.
func (c *Controller) Resize(upstreams, heavySeats int) {
	for p, seats := range map[*pool.Pool]int{
		c.reads: c.config.ReadSeats, c.writes: c.config.WriteSeats, c.streams: streamSeats, c.aggregated: aggregatedSeats, c.probes: probeSeats,
	} {
		p.SetLimits(fairqueue.SpareQuarter(seats * upstreams))
	}
	c.heavyLoads.SetLimits(fairqueue.Limits{Seats: heavySeats, PerWorkload: heavySeats + parkedPerWorkload})
	c.lightLoads.SetLimits(fairqueue.SpareQuarter(heavySeats * lightLoadsPerHeavySeat))
}

// SetShares changes each level's part of every pool.
func (c *Controller) SetShares(shares []int) {
	for _, p := range []*pool.Pool{c.reads, c.writes, c.streams, c.aggregated, c.probes, c.lightLoads, c.heavyLoads} {
		p.SetShares(shares)
	}
}

// HeavyDemand counts the heavy loads that run or wait.
func (c *Controller) HeavyDemand() (loads int) {
	_, levels := c.heavyLoads.Usage()
	for _, use := range levels {
		loads += use.Held + use.Queued
	}
	return loads
}

// HeavyLoadsWait reports whether a heavy load would have to wait at present.
func (c *Controller) HeavyLoadsWait() bool { return c.heavyLoads.Full() }

// Wrap puts the stage before next.
func (c *Controller) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		switch {
		case req.Kind == exchange.Review:
			next(w, req) // the review cache has seated it
		case req.Load != nil && (req.Load.Shape.Scope != exchange.ObjectScope || req.Load.Heavy()):
			c.serveLoad(w, req, next)
		default:
			c.poolFor(req).Serve(w, req, pool.ClaimOf(req), next)
		}
	}
}

func (c *Controller) poolFor(req *exchange.Request) *pool.Pool {
	switch {
	case req.Kind == exchange.Stream:
		return c.streams
	case req.Aggregated:
		return c.aggregated
	case req.Kind == exchange.Write:
		return c.writes
	case req.Kind == exchange.Probe:
		return c.probes
	default:
		return c.reads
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
