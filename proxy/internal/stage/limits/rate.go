package limits

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"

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
	// heartbeatRate is a hundred times what a leader sends.
	heartbeatRate = 200

	reason exchange.Reason = "client-rate"
)

// rates gives each client a token bucket, so that one looping pod is throttled and the rest of its
// workload is not. Without a rate from the operator, only heartbeats have one, since the window
// never holds those back.
type rates struct {
	perSecond float64
	burst     int
	now       exchange.Clock
	buckets   *cache.Cache[bucketKey, *rate.Limiter]
	creating  sync.Mutex
	sharing   *sharing
}

// Heartbeats and probes have their own buckets, so that a client's other
// requests cannot cost it a lease or a restart.
type bucketKey struct {
	client exchange.Client
	level  exchange.Level
	probe  bool
}

func newRates(perSecond float64, burst, maxBuckets int, now exchange.Clock) *rates {
	return &rates{perSecond: perSecond, burst: burst, now: now, buckets: cache.New[bucketKey, *rate.Limiter](maxBuckets), sharing: newSharing(maxBuckets)}
}

func (l *rates) take(req *exchange.Request) *status.Refusal {
	if l.perSecond == 0 && req.Level != exchange.Heartbeats {
		return nil
	}
	key := bucketKey{req.Client, req.Level, req.Kind == exchange.Probe}
	bucket, known := l.buckets.Get(key)
	if !known && req.Explanation == nil {
		bucket = l.create(key, req)
	}
	var allowed bool
	user := req.Header.Get(authenticationv1.ImpersonateUserHeader)
	switch {
	case req.Explanation != nil:
		allowed = !known || bucket.TokensAt(l.now()) >= 1
	case user != "":
		allowed = l.sharing.allow(bucket, key, user, l.now())
	default:
		allowed = bucket.AllowN(l.now(), 1)
	}
	if allowed {
		return nil
	}
	advice := "Slow it down, or watch instead of polling."
	if user != "" {
		advice = fmt.Sprintf("The users that it impersonates share that rate, and %q has had its part.", exchange.Clip(user))
	}
	return status.TooManyRequests(reason, fmt.Sprintf("seawall: client %q of %q sends more than %g requests a second. %s",
		req.Client.Name, req.Client.Workload, bucket.Limit(), advice))
}

func (l *rates) create(key bucketKey, req *exchange.Request) *rate.Limiter {
	l.creating.Lock()
	defer l.creating.Unlock()
	if bucket, ok := l.buckets.Get(key); ok {
		return bucket
	}
	factor := 1
	if req.Level == exchange.ControlPlane && !req.Caller.IsNode() {
		factor = controlPlaneFactor
	}
	bucket := rate.NewLimiter(rate.Limit(cmp.Or(l.perSecond, heartbeatRate)*float64(factor)), l.burst*factor)
	l.buckets.Set(key, bucket, bucketLifetime)
	return bucket
}
