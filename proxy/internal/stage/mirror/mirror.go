// Package mirror answers LISTs and watches from seawall's own copies, so that the
// apiserver's work does not grow with the number of clients.
//
// It answers only what it understands in full, for a caller whom the apiserver has just
// confirmed and allowed that very request, and from a copy that is proved as current as the
// request demands. In any doubt it passes the request on, and never makes up an error. Only
// while no apiserver answers, and if the operator asks for it, do a few users get older state.
package mirror

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/listener/stall"
	"seawall.dev/seawall/proxy/internal/mirror/audit"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/pack"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// packedFor is how long a compressed run outlasts its last use.
const packedFor = time.Minute

// Config sets up a Mirror.
type Config struct {
	Copies *copies.Set
	// Local reports whether an API is known to be the apiserver's own.
	Local func(schema.GroupVersion) bool
	// Provable is false for a resource that is known to have no watch cache, and so no bookmarks.
	Provable func(schema.GroupResource) bool
	// Allowed returns the caller if the apiserver has lately accepted it and allowed the request, or nil.
	// The refusal is for when the window had no room to ask.
	Allowed func(*exchange.Request) (*exchange.Caller, *status.Refusal)
	// Outage is nil unless stale answers are wanted.
	Outage Outage
	// Recheck returns the refusal for a request that was blocked while it waited, or nil.
	Recheck func(*exchange.Request) *status.Refusal
	// Delay returns about how long a load would wait for its turn at the apiserver.
	Delay func(*exchange.Request) time.Duration
	// MemoryShort reports whether seawall is near its memory limit.
	MemoryShort func() bool

	// PackedBytes bounds what is kept compressed, and Bandwidth the bytes a second, unless it is zero.
	PackedBytes, Bandwidth int64
	Processors             int
	Queue                  pool.Queue
	SlowReaders            *stall.SlowReaders
	// Audit may be nil.
	Audit *audit.Log
}

// A Mirror is the stage.
type Mirror struct {
	config   Config
	egress   *egress
	packs    *pack.Cache
	slow     *cache.Cache[sender, struct{}]
	requests *prometheus.CounterVec
}

// New returns a mirror that needs SetThresholds before it is used.
func New(config Config, registry prometheus.Registerer) *Mirror {
	metrics := promauto.With(registry)
	m := &Mirror{
		config: config, egress: newEgress(config, registry), packs: pack.NewCache(config.PackedBytes), slow: cache.New[sender, struct{}](mostSlow),
		requests: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "seawall_mirror_requests_total",
			Help: "LISTs and watches that reached the mirror, by result: served, stale, refused, or the reason for forwarding.",
		}, []string{"kind", "result"}),
	}
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "seawall_mirror_compressed_bytes", Help: "Parts of LISTs that are kept gzipped."},
		func() float64 { return float64(m.packs.Bytes()) })
	return m
}

// SetThresholds takes those of a storm: its clients, and its apiserver time in each second
// if a policy gives that.
func (m *Mirror) SetThresholds(clients int, demand time.Duration) {
	m.config.Copies.SetThresholds(clients, cmp.Or(demand/stormsPerDemand, usualDemand))
}

// SetShares changes each level's part of the mirror's own time.
func (m *Mirror) SetShares(shares []int) { m.egress.setShares(shares) }

// Run frees what is no longer asked for, until ctx ends.
func (m *Mirror) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { m.packs.Sweep(packedFor) }, packedFor/4)
}

func (m *Mirror) concerns(req *exchange.Request) bool {
	return (req.Kind == exchange.List || req.Kind == exchange.Watch) && !m.config.Copies.Choice().Off()
}

// Wrap puts the stage before next.
func (m *Mirror) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if !m.concerns(req) {
			next(w, req)
			return
		}
		q, why := m.understand(req)
		if q == nil {
			m.record(req, why)
			next(w, req)
			return
		}
		why = m.answer(w, req, q)
		if why == noCopy && m.opensOnDemand(q) && req.Load != nil && m.config.Copies.Find(q.key) == nil {
			if q.withdrawn = m.passOnUntilOpened(w, req, q, next); !q.withdrawn {
				return
			}
			why = m.answer(w, req, q)
		}
		switch why {
		case exchange.Mirrored:
		case refused:
			m.record(req, why)
		default:
			m.record(req, why)
			m.passOn(w, req, q, why, next)
		}
	}
}

func (m *Mirror) passOn(w http.ResponseWriter, req *exchange.Request, q *query, why exchange.Reason, next exchange.Handler) {
	if req.Context().Err() != nil {
		return
	}
	if req.Load != nil && (why == noCopy || why == alone) {
		m.timeForwarded(req)
	}
	if why == noCopy || why == alone || why == noProof || why == noRevision || why == observing {
		if m.countWhenAnswered(req, q); q.watch {
			defer req.Finally(m.followForwarded(req, q))
		}
	}
	next(w, req)
}

// passOnUntilOpened reports whether a copy was opened before the load left the apiserver's queue. Nothing
// has then been written. The first loads of a storm come before its copy does: in that queue most would
// time out, and the rest would slow the copy's own load.
func (m *Mirror) passOnUntilOpened(w http.ResponseWriter, req *exchange.Request, q *query, next exchange.Handler) (withdrawn bool) {
	opened, done := m.config.Copies.NextOpening(q.key)
	defer done()
	original := req.Request
	req.Mirror, req.Withdraw = noCopy, opened
	record := sync.OnceFunc(func() {
		if !withdrawn {
			m.record(req, noCopy)
		}
	})
	req.OnSend(record) // a watch may last for an hour
	if m.passOn(w, req, q, noCopy, next); !req.Withdrawn {
		record()
		return false
	}
	req.Request, req.Withdraw, req.Withdrawn = original, nil, false
	return true
}

func (m *Mirror) record(req *exchange.Request, outcome exchange.Reason) {
	req.Mirror = outcome
	m.requests.WithLabelValues(req.Kind.String(), string(outcome)).Inc()
}

func (m *Mirror) understand(req *exchange.Request) (*query, exchange.Reason) {
	info := req.Info
	switch {
	case copies.Barred(schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}),
		req.Aggregated, !m.config.Local(schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion}):
		return nil, byResource
	case req.Caller.By == exchange.Anonymous, req.Impersonates(), req.Exempt():
		return nil, byCaller
	case req.HasOrigin():
		return nil, byParameter
	case req.Group != exchange.DefaultGroup:
		return nil, byRoute
	}
	return queryOf(req)
}

// answer returns Mirrored or refused if the request is over, and otherwise has written nothing.
func (m *Mirror) answer(w http.ResponseWriter, req *exchange.Request, q *query) exchange.Reason {
	if req.Observed() {
		m.forecast(req, q)
		return observing
	}
	if why := m.answerStale(w, req, q); why != "" {
		return why
	}
	q.direct = !q.watch && q.freshness == latest && m.apiserverIsQuicker(req, q)
	e := m.find(req, q)
	switch {
	case e == nil || !e.Live():
		return noCopy
	case m.goesDirect(req, q, e.Copy()):
		return alone
	}
	if _, why := m.authorize(w, req); why != "" { // so that a stranger waits for nothing here
		return why
	}
	c, why := m.await(req, q, e)
	if why != "" {
		return why
	}
	return m.replyTo(w, req, q, e, c).serve()
}

// authorize returns the caller, or else what has become of the request. A window that has no room for
// a review has none for a heavy load, which would keep it closed to the reviews that spare it.
func (m *Mirror) authorize(w http.ResponseWriter, req *exchange.Request) (*exchange.Caller, exchange.Reason) {
	switch caller, busy := m.config.Allowed(req); {
	case caller != nil:
		return caller, ""
	case busy != nil && req.Price.Heavy() && req.Level > exchange.ControlPlane: // which has a share of its own there
		return nil, refuseForNow(w, req, *busy)
	default:
		return nil, unauthorized
	}
}

func (m *Mirror) allowed(req *exchange.Request) bool {
	caller, _ := m.config.Allowed(req)
	return caller != nil
}

// forecast notes that a copy would have answered an observed request. One that had opened would
// stay open for a while after its demand.
func (m *Mirror) forecast(req *exchange.Request, q *query) {
	if m.lists(q) || m.opensOnDemand(q) && m.config.Copies.WouldBeOpen(q.key) {
		req.Assist(exchange.AnswerMirror)
	}
}

// Replay is the stage's step for a request of an audit log. It has its status already if that was forbidden.
func (m *Mirror) Replay(req *exchange.Request) {
	// A log does not say who asked for a table, as kubectl does.
	if !m.concerns(req) || req.Status == http.StatusForbidden || req.Interactive() {
		return
	}
	if q, _ := m.understand(req); q != nil {
		m.forecast(req, q)
		m.countRequest(req, q)
	}
}
