package usage

import (
	"math/bits"
	"net/http"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const latencyBuckets = 17

// Light says how reads and writes of small objects have fared, outside any storm.
type Light struct {
	Failed uint64
	// Latencies[n] counts those under 2^n ms that fit no earlier entry.
	Latencies [latencyBuckets]uint64
}

type lightCounts struct {
	failed    atomic.Uint64
	latencies [latencyBuckets]atomic.Uint64
}

func (l *lightCounts) add(req *exchange.Request, now time.Time) {
	if req.Kind != exchange.Read && req.Kind != exchange.Write || req.Price.Heavy() || req.InStorm() || req.Aggregated {
		return
	}
	if req.Info.Verb == "deletecollection" { // it takes long, whatever its price
		return
	}
	// What a policy, a block or a client's own rate refuses says nothing of the apiserver.
	if req.Refusal != "" && req.Queued < time.Millisecond && req.Status < http.StatusInternalServerError {
		return
	}
	if req.Status == 0 || req.Status == http.StatusTooManyRequests || req.Status >= http.StatusInternalServerError {
		l.failed.Add(1)
	}
	l.latencies[min(bits.Len64(uint64(max(now.Sub(req.Arrived).Milliseconds(), 0))), latencyBuckets-1)].Add(1)
}

func (l *lightCounts) drain() (light Light) {
	light.Failed = l.failed.Swap(0)
	for i := range l.latencies {
		light.Latencies[i] = l.latencies[i].Swap(0)
	}
	return light
}
