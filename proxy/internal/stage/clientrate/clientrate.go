// Package clientrate gives each client a token bucket, so that one looping pod
// is throttled and the rest of its workload is not.
package clientrate

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

const (
	// A forgotten bucket comes back full, so losing one only errs towards
	// admitting.
	bucketLifetime = 10 * time.Minute
	// controlPlaneFactor allows for one process that runs dozens of controllers.
	controlPlaneFactor = 10

	reason exchange.Reason = "client-rate"
)

// A Limiter is the stage that enforces the buckets.
type Limiter struct {
	perSecond float64
	burst     int
	buckets   *cache.Cache[bucketKey, *rate.Limiter]
	creating  sync.Mutex
}

// Heartbeats and probes have their own buckets, so that a client's other
// requests cannot cost it a lease or a restart.
type bucketKey struct {
	client exchange.Client
	level  exchange.Level
	probe  bool
}

// New returns a limiter that keeps maxBuckets.
func New(perSecond float64, burst, maxBuckets int) *Limiter {
	return &Limiter{perSecond: perSecond, burst: burst, buckets: cache.New[bucketKey, *rate.Limiter](maxBuckets)}
}

// Wrap puts the stage before next.
func (l *Limiter) Wrap(next exchange.Handler) exchange.Handler {
	if l.perSecond == 0 {
		return next
	}
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.Level != exchange.BreakGlass {
			if bucket := l.bucket(req); !bucket.Allow() && req.Enforce(reason) {
				status.TooManyRequests(reason, fmt.Sprintf(
					"seawall: client %q of %q sends more than %g requests a second. Slow it down, or watch instead of polling.",
					req.Client.Name, req.Client.Workload, bucket.Limit())).Write(w, req)
				return
			}
		}
		next(w, req)
	}
}

func (l *Limiter) bucket(req *exchange.Request) *rate.Limiter {
	key := bucketKey{req.Client, req.Level, req.Kind == exchange.Probe}
	if bucket, ok := l.buckets.Get(key); ok {
		return bucket
	}
	l.creating.Lock()
	defer l.creating.Unlock()
	if bucket, ok := l.buckets.Get(key); ok {
		return bucket
	}
	factor := 1
	if req.Level == exchange.ControlPlane && !req.Caller.IsNode() {
		factor = controlPlaneFactor
	}
	bucket := rate.NewLimiter(rate.Limit(l.perSecond*float64(factor)), l.burst*factor)
	l.buckets.Set(key, bucket, bucketLifetime)
	return bucket
}
