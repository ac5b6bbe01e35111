// Package leader gives each workload's few leader leases the priority of
// heartbeats, so that no storm costs an operator its leadership, not even its own.
//
// The priority is rationed, and a request beyond the ration keeps its caller's
// level. Only the request's level changes: blocks, the lockdown and rules go by the
// caller's.
package leader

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
	// A forgotten ration comes back full, and learns its holders at their next renewal.
	rationLifetime = 10 * time.Minute
)

// A Promoter is the stage that raises requests for leases.
type Promoter struct {
	now  exchange.Clock
	seed maphash.Seed

	mu         sync.Mutex
	rations    *cache.Cache[string, *ration]
	namespaces *cache.Cache[string, *rate.Limiter]
}

// New returns a promoter that keeps the rations of maxWorkloads.
func New(maxWorkloads int, now exchange.Clock) *Promoter {
	return &Promoter{
		now: now, seed: maphash.MakeSeed(),
		rations: cache.New[string, *ration](maxWorkloads), namespaces: cache.New[string, *rate.Limiter](maxWorkloads),
	}
}

// Promote makes a heartbeat of a request for a lease, if its workload's ration allows.
func (p *Promoter) Promote(req *exchange.Request) {
	if !eligible(req) {
		return
	}
	c := claim{
		lease:  leaseID(maphash.Comparable(p.seed, [2]string{req.Info.Namespace, req.Info.Name})),
		client: req.Client, writes: req.Kind == exchange.Write,
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r, now := p.rationOf(req), p.now()
	from := r.bucketFor(c, now)
	if from != nil {
		req.Level = exchange.Heartbeats
	}
	if req.Rehearsal == nil {
		p.follow(req, r, c, r.spend(from, now))
	} else if from != nil {
		req.Rehearsal.LevelReason = "it is for one of the workload's few leader leases"
	}
}

// eligible leaves out whom the policy has put lowest, and an access proxy's users,
// who would spend the proxy's own ration.
func eligible(req *exchange.Request) bool {
	info := req.Info
	return info.Resource == "leases" && info.APIGroup == "coordination.k8s.io" && info.Subresource == "" &&
		(info.Verb == "get" || info.Verb == "create" || info.Verb == "update" || info.Verb == "patch") &&
		exchange.Heartbeats < req.CallerLevel && req.CallerLevel < exchange.Lowest &&
		0 <= req.ContentLength && req.ContentLength <= maxBody && req.Work() < maxWork && !req.Impersonates()
}

// follow settles for a request once it is over. One that was not promoted can
// still show who holds the lease.
func (p *Promoter) follow(req *exchange.Request, r *ration, c claim, trial *rate.Limiter) {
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
			p.rations.Set(c.client.Workload, r, rationLifetime)
		}
	})
}

func (p *Promoter) rationOf(req *exchange.Request) *ration {
	// Whoever has a namespace can make any number of accounts in it.
	owner := req.Client.Workload
	if namespace, _, err := serviceaccount.SplitUsername(owner); err == nil {
		owner = serviceaccount.ServiceAccountUsernamePrefix + namespace
	}
	r := lookUp(p.rations, req.Client.Workload, req, newRation)
	r.namespace = lookUp(p.namespaces, owner, req, func() *rate.Limiter { return rate.NewLimiter(namespaceRate, namespaceBurst) })
	return r
}

// lookUp makes what is missing, and keeps it unless req is a rehearsal.
func lookUp[V any](table *cache.Cache[string, V], key string, req *exchange.Request, fresh func() V) V {
	value, known := table.Get(key)
	if !known {
		value = fresh()
		if req.Rehearsal == nil {
			table.Set(key, value, rationLifetime)
		}
	}
	return value
}
