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
	"seawall.dev/seawall/proxy/internal/fairqueue"
	"seawall.dev/seawall/proxy/internal/seating"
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
	OnResize(func(seats int))
	Place() (upstream string, done func())
	Calm() bool
}

// Config sizes the pools. Seats are per upstream.
type Config struct {
	// Group names the upstreams that the pools are for.
	Group      string
	Upstreams  int
	ReadSeats  int
	WriteSeats int
	MaxWait    time.Duration
	Capacity   Capacity
}

// A Controller is the stage that makes requests wait for a seat.
type Controller struct {
	capacity Capacity
	parking  parking

	reads, writes, streams, aggregated, probes *seating.Pool
	lightLoads, heavyLoads                     *seating.Pool
}

// New returns an idle controller.
func New(config Config, registry prometheus.Registerer) *Controller {
	prefix := config.Group + "/"
	if config.Group == exchange.DefaultGroup {
		prefix = ""
	}
	pool := func(name string, seats int) *seating.Pool {
		return seating.NewPool(prefix+name, seats*config.Upstreams, config.MaxWait, registry)
	}
	c := &Controller{
		capacity:   config.Capacity,
		reads:      pool("reads", config.ReadSeats),
		writes:     pool("writes", config.WriteSeats),
		streams:    pool("streams", streamSeats),
		aggregated: pool("aggregated", aggregatedSeats),
		probes:     pool("probes", probeSeats),
		lightLoads: pool("light-loads", lightLoadsPerHeavySeat),
		heavyLoads: seating.NewStrictPool(prefix+"heavy-loads", config.MaxWait, registry),
	}
	config.Capacity.OnResize(func(seats int) {
		c.heavyLoads.SetLimits(fairqueue.Limits{Seats: seats, PerWorkload: seats + parkedPerWorkload})
		c.lightLoads.SetLimits(fairqueue.SpareQuarter(seats * lightLoadsPerHeavySeat))
	})
	return c
}

// SetShares changes each level's part of every pool.
func (c *Controller) SetShares(shares []int) {
	for _, pool := range []*seating.Pool{c.reads, c.writes, c.streams, c.aggregated, c.probes, c.lightLoads, c.heavyLoads} {
		pool.SetShares(shares)
	}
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
			c.poolFor(req).Serve(w, req, seating.ClaimOf(req), next)
		}
	}
}

func (c *Controller) poolFor(req *exchange.Request) *seating.Pool {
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
type Groups map[string]*Controller

// Wrap puts the stage before next.
func (g Groups) Wrap(next exchange.Handler) exchange.Handler {
	handlers := map[string]exchange.Handler{}
	for name, controller := range g {
		handlers[name] = controller.Wrap(next)
	}
	return func(w http.ResponseWriter, req *exchange.Request) { handlers[req.Group](w, req) }
}
