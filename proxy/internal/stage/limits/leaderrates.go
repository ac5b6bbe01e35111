package limits

import (
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// Rates are requests a second. A leader usually reads and writes every 2 s, and the
// most eager ones every second.
const (
	// A lease's holder has a reserve of its own, so that standbys cannot starve it.
	maxHeld                 = 8
	holderRate, holderBurst = 3, 10
	// These are for a workload's other reads, and again for its other writes.
	openRate, openBurst = 5, 20
	// These keep a namespace from gaining by more service accounts.
	namespaceRate, namespaceBurst = 100, 400
	// heldFor outlasts the slowest usual renewal, which comes every 26 s.
	heldFor = time.Minute
)

// A leaseID is a hash, so that no caller's text is kept.
type leaseID uint64

// A claim is a request for a lease.
type claim struct {
	lease  leaseID
	client exchange.Client
	writes bool
}

// leaderRates are what one workload may have promoted.
type leaderRates struct {
	// held has a reserve for each lease, which only its last writer may spend.
	held []holding
	// These are open to all its clients. Standbys only read, so however many there
	// are, they leave the writes to a leader that is not yet known.
	reads, writes *rate.Limiter
	// namespace is shared with other accounts, so only the authorized pay into it.
	namespace *rate.Limiter
}

type holding struct {
	lease   leaseID
	holder  exchange.Client
	renewed time.Time
	reserve *rate.Limiter
}

func newLeaderRates() *leaderRates {
	return &leaderRates{reads: rate.NewLimiter(openRate, openBurst), writes: rate.NewLimiter(openRate, openBurst)}
}

// bucketFor returns the bucket that can pay for c, or nil.
func (r *leaderRates) bucketFor(c claim, now time.Time) *rate.Limiter {
	shared, open := r.namespace.TokensAt(now), r.reads
	if c.writes {
		open = r.writes
	}
	h := r.holdingOf(c.lease)
	switch {
	case h != nil && h.holder == c.client && !h.lapsed(now) && h.reserve.TokensAt(now) >= 1 && shared >= 1:
		return h.reserve
	case open.TokensAt(now) >= 1 && shared >= namespaceBurst/2: // the rest is for holders
		return open
	default:
		return nil
	}
}

// spend takes a request from a bucket, which may be nil. It returns the bucket if
// the caller has yet to prove its right, and settle must follow.
func (r *leaderRates) spend(bucket *rate.Limiter, now time.Time) (trial *rate.Limiter) {
	if bucket == nil {
		return nil
	}
	bucket.ReserveN(now, 1)
	if bucket == r.reads || bucket == r.writes {
		return bucket
	}
	r.namespace.ReserveN(now, 1)
	return nil
}

// settle takes the apiserver's code, or zero if the client did not wait for it. What
// the namespace cannot be charged for costs the workload dearly, so that accounts
// without rights add up to little.
func (r *leaderRates) settle(trial *rate.Limiter, code int, now time.Time) {
	switch code {
	// Only these come after authorization for certain.
	case http.StatusOK, http.StatusCreated, http.StatusNotFound, http.StatusConflict, http.StatusUnprocessableEntity:
		r.namespace.ReserveN(now, 1)
	default:
		trial.ReserveN(now, openBurst)
	}
}

// renewed notes a write that succeeded. A lease keeps its place while it is renewed,
// and its reserve when it changes hands.
func (r *leaderRates) renewed(c claim, now time.Time) {
	r.held = slices.DeleteFunc(r.held, func(h holding) bool { return h.lapsed(now) })
	if h := r.holdingOf(c.lease); h != nil {
		h.holder, h.renewed = c.client, now
	} else if len(r.held) < maxHeld {
		r.held = append(r.held, holding{c.lease, c.client, now, rate.NewLimiter(holderRate, holderBurst)})
	}
}

func (r *leaderRates) holdingOf(lease leaseID) *holding {
	if i := slices.IndexFunc(r.held, func(h holding) bool { return h.lease == lease }); i >= 0 {
		return &r.held[i]
	}
	return nil
}

func (h *holding) lapsed(now time.Time) bool { return now.Sub(h.renewed) > heldFor }
