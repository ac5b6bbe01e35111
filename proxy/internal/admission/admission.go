// Package admission bounds the requests in flight upstream.
//
// Each kind of work has its own pool, because one kind can wait on another: a
// write waits on a webhook, which reads through seawall. No pool lends to
// another, so that chain cannot deadlock.
package admission

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/seating"
)

// Seats per upstream for the pools that have no flag.
const (
	streamSeats = 200
	probeSeats  = 16
)

// Config sizes the pools. Seats are per upstream.
type Config struct {
	Upstreams  int
	ReadSeats  int
	WriteSeats int
	MaxWait    time.Duration
}

// A Controller is the stage that makes requests wait for a seat.
type Controller struct {
	reads, writes, streams, probes *seating.Pool
}

// New returns an idle controller.
func New(config Config, registry prometheus.Registerer) *Controller {
	pool := func(name string, seats int) *seating.Pool {
		return seating.NewPool(name, seats*config.Upstreams, config.MaxWait, registry)
	}
	return &Controller{
		reads:   pool("reads", config.ReadSeats),
		writes:  pool("writes", config.WriteSeats),
		streams: pool("streams", streamSeats),
		probes:  pool("probes", probeSeats),
	}
}

// Wrap puts the stage before next.
func (c *Controller) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.Kind == exchange.Review {
			next(w, req) // the review cache has seated it
			return
		}
		seat, refusal := c.poolFor(req).Take(req.Context(), seating.ClaimOf(req))
		if refusal != nil {
			refusal.Write(w, req)
			return
		}
		defer seat.Release()
		if req.Kind != exchange.List {
			// The work is done once headers arrive. What follows goes at the
			// client's pace, or, for a watch or a stream, lasts for hours.
			req.OnResponse(func(*http.Response) { seat.Release() })
		}
		next(w, req)
	}
}

func (c *Controller) poolFor(req *exchange.Request) *seating.Pool {
	switch req.Kind {
	case exchange.Write:
		return c.writes
	case exchange.Stream:
		return c.streams
	case exchange.Probe:
		return c.probes
	default:
		return c.reads
	}
}
