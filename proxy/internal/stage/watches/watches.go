// Package watches knows every open watch, so that any of them can be ended
// cleanly. An informer resumes after a clean end, where a reset makes it relist.
package watches

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// All is the limit for End that spares none.
const All = math.MaxInt

// A Watch is one that is open, or waiting for a seat.
type Watch struct {
	exchange.Sender
	Connection *exchange.Connection
	// Resumable says that its client expects it to end, as an informer does and
	// "kubectl get --watch" does not.
	Resumable bool

	client    exchange.Client
	placement atomic.Pointer[Placement]
	// replaying says that its client may still lack a revision to resume from.
	mirrored, replaying atomic.Bool
	end                 context.CancelFunc
	ended               bool // guarded by the registry's mutex
}

// A Placement says where a watch is served, and since when.
type Placement struct {
	// Group is the one that it was routed to, which may have had a stand-in.
	Group, Upstream string
	Since           time.Time
}

// Placement returns nil until the watch is answered and any replay is over.
func (w *Watch) Placement() *Placement { return w.placement.Load() }

// Underway reports whether it is past any replay, and has a placement or is the mirror's.
func (w *Watch) Underway() bool {
	return (w.Placement() != nil || w.mirrored.Load()) && !w.replaying.Load()
}

// Mirrored reports whether a copy serves it.
func (w *Watch) Mirrored() bool { return w.mirrored.Load() && w.Placement() == nil }

// A Registry is the stage that tracks watches.
type Registry struct {
	// Blocked, if set, returns the refusal for a sender who is blocked, or nil.
	Blocked func(exchange.Sender) *status.Refusal

	maxPerClient int
	tooMany      *status.Refusal
	endings      *prometheus.CounterVec

	mu       sync.Mutex
	open     map[*Watch]struct{}
	byClient map[exchange.Client]int
	closed   bool
}

// New returns a registry that lets a client have maxPerClient watches.
func New(maxPerClient int, registry prometheus.Registerer) *Registry {
	return &Registry{
		maxPerClient: maxPerClient, open: map[*Watch]struct{}{}, byClient: map[exchange.Client]int{},
		tooMany: &status.Refusal{Code: http.StatusTooManyRequests, Reason: "watch-limit", RetryAfter: 5 * time.Second, Message: fmt.Sprintf(
			"seawall: this client already has %d watches open. Close those that it no longer reads, or share informers.", maxPerClient)},
		endings: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "seawall_watches_ended_total", Help: "Watches that seawall ended, by reason: block, rebalance, overload, memory, observe, upstream-down or shutdown.",
		}, []string{"reason"}),
	}
}

var ended = status.TooManyRequests("watch-ended", "seawall ended this watch before it began. Watch again.")

// Wrap puts the stage before next.
func (r *Registry) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.Kind != exchange.Watch {
			next(w, req)
			return
		}
		client := req.Context()
		ctx, cancel := context.WithCancel(client)
		watch := &Watch{
			Sender: req.Sender(), Connection: req.Connection, client: req.Client, end: cancel,
			Resumable: !req.Upgrades() && req.URL.Query().Has("timeoutSeconds"),
		}
		defer req.Finally(func() { r.remove(watch) })
		if refusal := r.add(watch, req); refusal != nil {
			refusal.Write(w, req)
			return
		}
		req.Request = req.Request.WithContext(ctx)
		watch.follow(req)
		if r.Blocked != nil && req.Interactive() && !watch.Resumable && !req.Upgrades() {
			r.serveWatcher(w, req, watch, next)
		} else {
			next(w, req)
		}
		if req.Status == 0 && client.Err() == nil {
			ended.Write(w, req)
		}
	}
}

func (w *Watch) follow(req *exchange.Request) {
	var answered atomic.Pointer[Placement]
	var pending atomic.Int32 // of the answer and the replay, which may end on a timer
	step := func() {
		if pending.Add(-1) == 0 {
			w.placement.Store(answered.Load())
		}
	}
	pending.Store(1)
	if req.Load != nil {
		pending.Store(2)
		w.replaying.Store(true)
		req.Load.OnDelivered(func(d exchange.Delivery) {
			w.replaying.Store(!d.Complete)
			step()
		})
	}
	req.OnResponse(func(response *http.Response) {
		if response.Request != nil {
			answered.Store(&Placement{Group: req.Group, Upstream: response.Request.URL.Host, Since: time.Now()})
		}
		step()
	})
	req.OnMirrored(func() { w.mirrored.Store(true) })
}

func (r *Registry) add(watch *Watch, req *exchange.Request) *status.Refusal {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[watch] = struct{}{}
	r.byClient[watch.client]++
	// One controller manager watches every kind, and all kube-proxies behind one
	// address are one client.
	bounded := req.CallerLevel > exchange.ControlPlane || req.Caller.IsNode()
	switch {
	case r.closed:
		return ended
	case bounded && r.byClient[watch.client] > r.maxPerClient && req.Enforce(r.tooMany.Reason):
		return r.tooMany
	}
	return nil
}

func (r *Registry) remove(watch *Watch) {
	watch.end()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, watch)
	r.byClient[watch.client]--
	if r.byClient[watch.client] == 0 {
		delete(r.byClient, watch.client)
	}
}

// Open counts the watches.
func (r *Registry) Open() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.open)
}

// End ends up to limit of the watches that chosen picks, which it is shown in no
// order.
func (r *Registry) End(reason string, limit int, chosen func(*Watch) bool) {
	var picked []*Watch
	r.mu.Lock()
	for watch := range r.open {
		if len(picked) == limit {
			break
		}
		if !watch.ended && chosen(watch) {
			watch.ended, picked = true, append(picked, watch)
		}
	}
	r.mu.Unlock()
	for _, watch := range picked {
		watch.end()
	}
	r.endings.WithLabelValues(reason).Add(float64(len(picked)))
}

// Close ends every watch, and each later one.
func (r *Registry) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.End("shutdown", All, func(*Watch) bool { return true })
}
