// Package review remembers TokenReview and SubjectAccessReview answers.
//
// A hit needs two things that are each younger than the TTL: the answer, and a
// permission. A permission records that the apiserver answered 201 to this
// credential for this kind of review, which proves both that the credential is
// good and that it may ask. A caller without one has its own request forwarded,
// so learning a permission costs the apiserver nothing extra.
//
// A lifetime starts when the review is sent, and hits never extend it, so the
// cache delays a revocation by at most one TTL. Errors are never stored, and
// neither are tokens.
package review

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/flight"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

const (
	// A shared call goes on if the client that started it leaves, up to these timeouts.
	askTimeout     = 30 * time.Second
	askTimeoutDown = 5 * time.Second
	// maxFollows is how many failed calls of other callers a request waits for before it makes its own.
	maxFollows = 2
)

// Lifetimes say how long answers are reused.
type Lifetimes struct {
	// TTL of zero forwards every review.
	TTL time.Duration
	// StaleFor is how long past its TTL an answer is served while Down.
	StaleFor time.Duration
}

// Blocks know whom operators have blocked.
type Blocks interface {
	Any() bool
	// About returns the refusal for a review about subject, or nil.
	About(subject *exchange.Caller) *status.Refusal
	// Recheck returns the refusal for a request that has waited, or nil.
	Recheck(*exchange.Request) *status.Refusal
}

// Config sets up a Cache.
type Config struct {
	Lifetimes
	Blocks Blocks
	// Entries bounds each of the answers, the permissions and the tokens' subjects. A quarter as many
	// replies are kept for repeats.
	Entries int
	// Down reports whether seawall's own probes find no upstream ready. A
	// failed review is no evidence, since a caller can make its own fail.
	Down func() bool
	// Seat waits until a review may be sent, and returns what to call once it is answered.
	Seat func(*exchange.Request, fairqueue.Claim) (leave func(), _ *status.Refusal)
	// Reviewer asks seawall's own questions.
	Reviewer AccessReviewer
	// WebhookCheck is nil unless nodes may share answers.
	WebhookCheck *WebhookCheck
	// Storms counts a review against its subject, and reports whether that
	// subject is storming.
	Storms func(req *exchange.Request, subject string) bool
}

// A Cache is the stage that answers reviews.
type Cache struct {
	config   Config
	memory   *memory
	flights  flight.Group[flightKey, *answer]
	relayed  relayCounts
	results  [kinds][results]prometheus.Counter
	bypasses [kinds][bypassReasons]prometheus.Counter
}

// A flightKey keeps a request from joining a call that was sent before an eviction.
// A caller with no permission joins only calls of its own credential.
type flightKey struct {
	question, credential credential.Digest
	epoch                uint64
}

type result int

const (
	hit result = iota
	joined
	stale
	miss
	bypass

	results = iota
)

// New returns an empty cache.
func New(config Config, registry prometheus.Registerer) *Cache {
	c := &Cache{config: config, memory: newMemory(config.Entries, registry), bypasses: newBypassCounters(registry)}
	c.memory.lifetimes.Store(&config.Lifetimes)
	requests := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "seawall_review_requests_total",
		Help: "Reviews by how they were answered: hit, joined (to a call in flight) and stale by seawall, miss and bypass by the apiserver.",
	}, []string{"kind", "result"})
	for k := range kind(kinds) {
		for r, name := range [results]string{hit: "hit", joined: "joined", stale: "stale", miss: "miss", bypass: "bypass"} {
			c.results[k][r] = requests.WithLabelValues(k.resource(), name)
		}
	}
	return c
}

// Wrap puts the stage before next.
func (c *Cache) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.Kind != exchange.Review {
			next(w, req)
			return
		}
		var request credential.Digest
		// Blocks need the question's subject, which a repeat does not have.
		if !req.Observed() && !c.config.Blocks.Any() && bypassBeforeDecoding(req) == understood {
			if request = repeatKey(req); c.repeat(w, req, request) {
				return
			}
		}
		q, why := decodeQuestion(req)
		switch refusal := c.blocked(q); {
		case refusal != nil && req.Enforce(refusal.Reason):
			refusal.Write(w, req)
		case q != nil && c.memory.ttl() > 0:
			q.request = request
			c.serve(w, req, q, next)
		default:
			c.countBypass(kindOf(req), cmp.Or(why, cacheOff))
			c.serveSeated(w, req, pool.ClaimOf(req), next)
		}
	}
}

func (c *Cache) blocked(q *question) *status.Refusal {
	if q == nil || !c.config.Blocks.Any() {
		return nil
	}
	if subject := c.memory.claimedSubject(q); subject != nil {
		return c.config.Blocks.About(subject)
	}
	return nil
}

// TTL returns how long an answer is reused at present.
func (c *Cache) TTL() time.Duration { return c.memory.ttl() }

// SetLifetimes evicts everything if they change, since what was stored and what
// was deleted are remembered only for the old ones.
func (c *Cache) SetLifetimes(l Lifetimes) {
	if l.TTL == 0 {
		l.StaleFor = 0
	}
	if *c.memory.lifetimes.Swap(&l) != l {
		c.memory.evict("policy", onAccounts, onClusterRBAC, onAllRBAC)
	}
}

// Flush evicts every answer and permission, and those that are under way.
func (c *Cache) Flush() { c.memory.evict("flush", onAccounts, onClusterRBAC, onAllRBAC) }

func (c *Cache) serve(w http.ResponseWriter, req *exchange.Request, q *question, next exchange.Handler) {
	reply := func(a *answer, how result) {
		c.results[q.kind][how].Inc()
		req.Cached = true
		body := q.encodeReply(a)
		defer body.free()
		if how == hit && q.request != (credential.Digest{}) {
			c.memory.keepRepeat(q, a, req.Payload, body.Bytes())
		}
		writeReply(w, req, q.output.MediaType, body.Bytes())
	}
	if req.Observed() {
		c.observe(w, req, q, next)
		return
	}
	if a := c.lookup(req.Caller, q, c.memory.ttl()); a != nil {
		reply(a, hit)
		return
	}
	if a := c.lookupStale(req.Caller, q); a != nil {
		reply(a, stale)
		return
	}

	ctx, cancel := c.detach(req.Context())
	defer cancel()
	c.askForAllNodes(req.WithContext(ctx), q)
	a, own := c.fetch(ctx, req, q, next)
	if own == nil || a == nil && own.retriable() { // memory may answer it, and a block may have come while it waited
		if refusal := cmp.Or(c.config.Blocks.Recheck(req), c.blocked(q)); refusal != nil && req.Enforce(refusal.Reason) {
			refusal.Write(w, req)
			return
		}
		if a != nil {
			reply(a, joined)
			return
		}
		if a := c.lookupStale(req.Caller, q); a != nil {
			reply(a, stale)
			return
		}
	}
	if own != nil {
		c.results[q.kind][miss].Inc()
		own.replay(w, req)
	}
}

// observe forwards every review, and keeps the cache only as full as it would be.
func (c *Cache) observe(w http.ResponseWriter, req *exchange.Request, q *question, next exchange.Handler) {
	c.askForAllNodes(req, q)
	if c.lookup(req.Caller, q, c.memory.ttl()) != nil {
		req.Assist(exchange.CacheReview)
		c.countBypass(q.kind, observing)
		next(w, req)
		return
	}
	own := new(recording)
	c.ask(req.Context(), own, req, q, next)
	c.results[q.kind][miss].Inc()
	if own.code != 0 {
		own.replay(w, req)
	}
}

func (c *Cache) detach(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := askTimeout
	if c.config.Down() {
		timeout = askTimeoutDown
	}
	return context.WithTimeout(context.WithoutCancel(ctx), timeout)
}

// fetch gets the answer from a call in flight, or else makes the call and
// returns its response too. It returns neither if the client leaves.
func (c *Cache) fetch(ctx context.Context, req *exchange.Request, q *question, next exchange.Handler) (a *answer, own *recording) {
	ask := func() *answer {
		if a := c.lookup(req.Caller, q, c.memory.ttl()); a != nil {
			return a
		}
		own = new(recording)
		return c.ask(ctx, own, req, q, next)
	}
	for range maxFollows {
		key := flightKey{question: q.key, epoch: c.memory.epoch(q.basis())}
		if !c.mayAsk(req.Caller, q.kind, c.memory.ttl()) {
			key.credential = req.Caller.Credential
		}
		a, led := c.flights.Do(req.Context(), key, ask)
		if led {
			return a, own
		}
		if req.Context().Err() != nil {
			return nil, nil
		}
		// The answer or the permission may have expired during a slow call.
		if a != nil && c.memory.isValid(a, c.memory.ttl()) && c.mayAsk(req.Caller, q.kind, c.memory.ttl()) {
			return a, nil
		}
	}
	a = ask()
	return a, own
}

// ask forwards the caller's own request, and remembers what a 201 proves.
func (c *Cache) ask(ctx context.Context, own *recording, req *exchange.Request, q *question, next exchange.Handler) *answer {
	shared := req.WithContext(ctx)
	shared.DropTimeout() // one caller's short timeout must not fail the others that wait for this call
	var answerStamp, permissionStamp stamp
	claim, done := c.claim(shared, q)
	defer done()
	c.serveSeated(own, shared, claim, func(w http.ResponseWriter, req *exchange.Request) {
		answerStamp = c.memory.stamp(q.basis(), q.expires())
		permissionStamp = c.memory.stamp(onClusterRBAC, req.Caller.Expires)
		next(w, req)
	})
	own.refusal, req.Spared, req.Queued, req.DelayedBy = shared.Refusal, shared.Spared, shared.Queued, shared.DelayedBy
	if own.code != http.StatusCreated {
		return nil
	}
	c.memory.keepPermission(permissionKey{req.Caller.Credential, q.kind}, permissionStamp)
	a := q.decodeAnswer(own)
	if a != nil {
		a.stamp = answerStamp
		if a.token != nil && !a.token.Authenticated {
			a.expires = time.Time{} // a rejection does not lapse with the token
		}
		c.memory.keepAnswer(q, a)
	}
	return a
}

// lookup returns an answer for caller if it and a permission are younger than maxAge.
func (c *Cache) lookup(caller *exchange.Caller, q *question, maxAge time.Duration) *answer {
	if !c.mayAsk(caller, q.kind, maxAge) {
		return nil
	}
	if a := c.memory.answer(q.key, maxAge); a != nil {
		return a
	}
	return c.lookupForAllNodes(q, maxAge)
}

func (c *Cache) lookupStale(caller *exchange.Caller, q *question) *answer {
	if c.memory.staleFor() == 0 || !c.config.Down() {
		return nil
	}
	return c.lookup(caller, q, c.memory.ttl()+c.memory.staleFor())
}

func (c *Cache) mayAsk(caller *exchange.Caller, k kind, maxAge time.Duration) bool {
	if c.memory.deleted(caller.User.UID) {
		return false
	}
	return c.memory.hasPermission(permissionKey{caller.Credential, k}, maxAge) || c.hasNodePermission(caller, k, maxAge)
}
