package limits

import (
	"hash/maphash"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// maxBody is several times a lease with its managed fields.
	maxBody = 8 << 10
	// maxWork leaves out a small patch of a lease that has been made large.
	maxWork = exchange.HeavyCost
	// Forgotten rates come back full, and learn their holders at their next renewal.
	ratesLifetime = 10 * time.Minute
)

// A promoter gives each workload's few leader leases the level of heartbeats, so that no storm
// costs an operator its leadership, not even its own.
//
// A request beyond the workload's rates keeps its caller's level. Only the request's level changes:
// blocks, the lockdown and rules go by the caller's.
type promoter struct {
	now  exchange.Clock
	seed maphash.Seed

	mu         sync.Mutex
	workloads  *cache.Cache[string, *leaderRates]
	namespaces *cache.Cache[string, *rate.Limiter]
}

func newPromoter(maxWorkloads int, now exchange.Clock) *promoter {
	return &promoter{
		now: now, seed: maphash.MakeSeed(),
		workloads: cache.New[string, *leaderRates](maxWorkloads), namespaces: cache.New[string, *rate.Limiter](maxWorkloads),
	}
}

func (p *promoter) promote(req *exchange.Request) {
	if !eligible(req) {
		return
	}
	c := claim{
		lease:  leaseID(maphash.Comparable(p.seed, [2]string{req.Info.Namespace, req.Info.Name})),
		client: req.Client, writes: req.Kind == exchange.Write,
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r, now := p.ratesOf(req), p.now()
	from := r.bucketFor(c, now)
	if from != nil {
		req.Level = exchange.Heartbeats
	}
	if req.Explanation == nil {
		p.follow(req, r, c, r.spend(from, now))
	} else if from != nil {
		req.Explanation.LevelReason = "it is for one of the workload's few leader leases"
	}
}

// eligible leaves out whom the policy has put lowest, and an access proxy's users,
// who would spend the proxy's own rates.
func eligible(req *exchange.Request) bool {
	info := req.Info
	return info.Resource == "leases" && info.APIGroup == "coordination.k8s.io" && info.Subresource == "" &&
		(info.Verb == "get" || info.Verb == "create" || info.Verb == "update" || info.Verb == "patch") &&
		exchange.Heartbeats < req.CallerLevel && req.CallerLevel < exchange.Lowest &&
		0 <= req.ContentLength && req.ContentLength <= maxBody && req.Price.Work() < maxWork && !req.Impersonates()
}

// follow settles for a request once it is over. One that was not promoted can
// still show who holds the lease.
func (p *promoter) follow(req *exchange.Request, r *leaderRates, c claim, trial *rate.Limiter) {
	renews := c.writes && req.Info.Name != "" && !req.URL.Query().Has("dryRun")
	sent, code := false, 0
	req.OnSend(func() { sent = true })
	req.OnUnsent(func() { sent = false })
	req.OnResponse(func(response *http.Response) { code = response.StatusCode })
	req.OnEnd(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if trial != nil && sent {
			r.settle(trial, code, p.now())
		}
		if renews && code/100 == 2 {
			r.renewed(c, p.now())
			p.workloads.Set(c.client.Workload, r, ratesLifetime)
		}
	})
}

func (p *promoter) ratesOf(req *exchange.Request) *leaderRates {
	// Whoever has a namespace can make any number of accounts in it.
	owner := req.Client.Workload
	if namespace, _, err := serviceaccount.SplitUsername(owner); err == nil {
		owner = serviceaccount.ServiceAccountUsernamePrefix + namespace
	}
	r := lookUp(p.workloads, req.Client.Workload, req, newLeaderRates)
	r.namespace = lookUp(p.namespaces, owner, req, func() *rate.Limiter { return rate.NewLimiter(namespaceRate, namespaceBurst) })
	return r
}

// lookUp makes what is missing, and keeps it unless req is only explained.
func lookUp[V any](table *cache.Cache[string, V], key string, req *exchange.Request, fresh func() V) V {
	value, known := table.Get(key)
	if !known {
		value = fresh()
		if req.Explanation == nil {
			table.Set(key, value, ratesLifetime)
		}
	}
	return value
}
