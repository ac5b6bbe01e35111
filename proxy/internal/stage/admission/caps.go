package admission

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/queue/window"
)

// A countCap is an operator's bound on the requests in flight, waiting ones too. Nil bounds nothing.
type countCap struct {
	*pool.Pool
	reason      exchange.Reason
	window      *window.Window
	perUpstream int
	upstreams   atomic.Int64
}

func newCap(name string, perUpstream int, config Config, registry prometheus.Registerer) *countCap {
	if perUpstream == 0 {
		return nil
	}
	queue := config.Queue.Config()
	queue.Limits.Seats = float64(perUpstream)
	return &countCap{Pool: pool.New(config.Prefix+name, queue, registry), reason: exchange.Reason("queue-" + name), window: config.Window, perUpstream: perUpstream}
}

func (c *Controller) capOf(req *exchange.Request) *countCap {
	switch {
	case req.Aggregated, req.Load != nil, req.Kind == exchange.Stream, req.Kind == exchange.Probe:
		return nil
	case req.Kind == exchange.Write:
		return c.writes
	default:
		return c.reads
	}
}

func (c *countCap) take(req *exchange.Request, claim fairqueue.Claim) (*fairqueue.Seat, *status.Refusal) {
	if c == nil || neverWaits(req) {
		return nil, nil
	}
	if upstreams := int64(c.window.Upstreams()); c.upstreams.Swap(upstreams) != upstreams {
		c.SetLimits(fairqueue.Limits{Seats: float64(int64(c.perUpstream) * upstreams)})
	}
	return c.Take(req, claim, c.reason)
}
