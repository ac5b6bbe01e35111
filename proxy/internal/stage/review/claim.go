package review

import (
	"net/http"
	"sync"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// maxRelayed bounds the subjects that one client can have waiting, or it could
// invent enough of them to take every turn.
const maxRelayed = 4

// claim charges a review to its subject, so that a flood about one scraper does
// not hold up the other reviews of the kubelets that relay it. Anyone can name
// any subject, so a caller not known to be allowed reviews is charged itself.
func (c *Cache) claim(req *exchange.Request, q *question) (claim fairqueue.Claim, done func()) {
	claim = pool.ClaimOf(req)
	subject := c.memory.subject(q)
	if (req.Caller.IsNode() || c.mayAsk(req.Caller, q.kind, c.memory.ttl())) && c.relayed.add(req.Client, subject) {
		claim.Workload = "about " + subject
		if !req.Exempt() && c.config.Storms(req, subject) && req.Enforce("demote-storm") {
			req.Storming, claim.Level = true, int(exchange.Lowest)
		}
		return claim, func() { c.relayed.remove(req.Client, subject) }
	}
	return claim, func() {}
}

func (c *Cache) serveSeated(w http.ResponseWriter, req *exchange.Request, claim fairqueue.Claim, next exchange.Handler) {
	leave, refusal := c.config.Seat(req, claim)
	if refusal != nil {
		refusal.Write(w, req)
		return
	}
	defer leave()
	next(w, req)
}

// relayCounts counts each client's outstanding reviews by subject.
type relayCounts struct {
	mu      sync.Mutex
	clients map[exchange.Client]map[string]int
}

func (r *relayCounts) add(client exchange.Client, subject string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	subjects := r.clients[client]
	if subjects == nil {
		if r.clients == nil {
			r.clients = map[exchange.Client]map[string]int{}
		}
		subjects = map[string]int{}
		r.clients[client] = subjects
	}
	if subjects[subject] == 0 && len(subjects) == maxRelayed {
		return false
	}
	subjects[subject]++
	return true
}

func (r *relayCounts) remove(client exchange.Client, subject string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	subjects := r.clients[client]
	subjects[subject]--
	if subjects[subject] == 0 {
		delete(subjects, subject)
	}
	if len(subjects) == 0 {
		delete(r.clients, client)
	}
}
