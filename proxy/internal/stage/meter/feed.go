package meter

import (
	"sync/atomic"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// reportFrom gathers a few events into each report.
const reportFrom = exchange.LightCost / 2

// A feed prices what an upstream sends a watch once any replay is over. Each piece counts as one
// event, since the apiserver flushes each.
type feed struct {
	req            *exchange.Request
	replaying      atomic.Bool
	pending, total time.Duration
}

func newFeed(req *exchange.Request) *feed {
	f := &feed{req: req}
	if req.Load != nil {
		f.replaying.Store(true)
		req.Load.OnDelivered(func(exchange.Delivery) { f.replaying.Store(false) })
	}
	return f
}

func (f *feed) add(bytes int) {
	if f.replaying.Load() || f.req.Status/100 > 2 || f.req.Mirror == exchange.Mirrored {
		return
	}
	f.pending += exchange.EventCost(int64(bytes))
	if f.pending < reportFrom {
		return
	}
	f.total += f.pending
	// A burst in a watch's first seconds is not taken for its rate.
	minutes := max(time.Since(f.req.Arrived).Minutes(), 1)
	f.req.Fed(exchange.Events{Cost: f.pending, PerMinute: time.Duration(float64(f.total) / minutes)})
	f.pending = 0
}
