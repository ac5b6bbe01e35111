// Package sharedlist sends identical LISTs that wait in the queue upstream as one,
// and gives every waiter the bytes.
//
// A group closes when its request is sent, so each member gets a state that was
// read after it asked, and a consistent LIST still sees its own writes. Each
// follower needs the apiserver's recent word that its credential is good and
// that it may make exactly this request. The response is held in full before a
// follower gets any of it, so on any failure followers can still go on their own.
package sharedlist

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// maxFollows is how many groups one request sees fail before it goes alone.
const maxFollows = 2

// Config sets up a Sharer.
type Config struct {
	// Budget bounds the bytes of responses held.
	Budget int64
	// Waiting reports whether a load would have to wait.
	Waiting func(*exchange.Request) bool
	// Local reports whether an API is known to be the apiserver's own.
	Local func(schema.GroupVersion) bool
	// Allowed reports whether the apiserver lately allowed the request.
	Allowed func(*exchange.Request) bool
	// Recheck returns the refusal for a request that was blocked while it waited, or nil.
	Recheck func(*exchange.Request) *status.Refusal
}

// A Sharer is the stage that groups LISTs.
type Sharer struct {
	config    Config
	log       *slog.Logger
	budget    *budget
	followers *prometheus.CounterVec

	mu   sync.Mutex
	open map[credential.Digest]*group
}

// A group is one upstream request and those who wait for it.
type group struct {
	done chan struct{}
	// response is set before done closes, if there is one to share.
	response *response

	// Guarded by the sharer's mutex.
	members  int // those still waiting or being served
	followed bool
	cancel   context.CancelFunc
}

// New returns a sharer with no groups.
func New(config Config, log *slog.Logger, registry prometheus.Registerer) *Sharer {
	s := &Sharer{config: config, log: log, budget: &budget{limit: config.Budget}, open: map[credential.Digest]*group{}}
	metrics := promauto.With(registry)
	s.followers = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "seawall_share_followers_total",
		Help: "LISTs that waited for another's response, and were served it or requeued.",
	}, []string{"result"})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "seawall_share_buffered_bytes", Help: "Shared responses held in memory."},
		func() float64 { return float64(s.budget.inUse()) })
	return s
}

// Wrap puts the stage before next.
func (s *Sharer) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if !s.shareable(req) || !s.config.Waiting(req) || !req.Enforce("share-list") || !s.config.Allowed(req) {
			next(w, req)
			return
		}
		key := keyOf(req)
		for range maxFollows {
			g, shared := s.join(key, req)
			if shared != nil {
				s.lead(w, req, shared, key, g, next)
				return
			}
			if s.follow(w, req, g) {
				return
			}
		}
		next(w, req)
	}
}

func (s *Sharer) shareable(req *exchange.Request) bool {
	info := req.Info
	return req.Kind == exchange.List && req.Method == http.MethodGet && req.Load != nil && req.Price.Heavy() &&
		req.Caller.By != exchange.Anonymous && !req.Impersonates() && !req.Upgrades() && !req.HasOrigin() &&
		len(req.Payload) == 0 && req.Header.Get("Audit-Id") == "" && (info.APIGroup != "" || info.Resource != "secrets") &&
		s.config.Local(schema.GroupVersion{Group: info.APIGroup, Version: info.APIVersion})
}

// keyOf covers all that the bytes depend on, and the level and group, so that
// nobody waits at another's priority or for another's apiserver.
func keyOf(req *exchange.Request) credential.Digest {
	return credential.Sum("list", req.URL.EscapedPath(), req.URL.RawQuery, req.Level.String(), req.Group, strconv.FormatBool(req.WantsIndentation()),
		strings.Join(req.Header["Accept"], "\n"), strings.Join(req.Header["Accept-Encoding"], "\n"))
}

// join adds req to the open group, or opens one and returns the request to send
// for it, which lasts for as long as any member waits.
func (s *Sharer) join(key credential.Digest, req *exchange.Request) (g *group, shared *exchange.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g = s.open[key]
	if g != nil && g.members > 0 {
		g.members++
		g.followed = true
		return g, nil
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(req.Context()))
	g = &group{done: make(chan struct{}), members: 1, cancel: cancel}
	s.open[key] = g
	return g, req.WithContext(ctx)
}

// seal lets nobody else join, and reports whether anybody did.
func (s *Sharer) seal(key credential.Digest, g *group) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[key] == g {
		delete(s.open, key)
	}
	return g.followed
}

func (s *Sharer) leave(g *group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g.members--
	if g.members == 0 {
		g.cancel()
		s.budget.free(g.response)
	}
}

func (s *Sharer) lead(w http.ResponseWriter, req, shared *exchange.Request, key credential.Digest, g *group, next exchange.Handler) {
	leave := sync.OnceFunc(func() { s.leave(g) })
	defer leave()
	defer context.AfterFunc(req.Context(), leave)()

	finish := sync.OnceFunc(func() { s.seal(key, g); close(g.done) })
	defer finish()
	holder := &holder{client: w, header: http.Header{}, budget: s.budget, abandoned: finish}
	defer holder.discard()
	shared.OnSend(func() {
		if s.seal(key, g) {
			holder.held = new(response)
		}
	})
	defer func() {
		req.Status, req.Refusal, req.Queued, req.DelayedBy = shared.Status, shared.Refusal, shared.Queued, shared.DelayedBy
		req.Withdrawn = shared.Withdrawn
	}()
	next(holder, shared)

	s.mu.Lock()
	switch {
	case holder.held == nil: // it was passed on, and the followers have gone their way
	case g.members > 0:
		g.response = holder.take()
	default:
		shared.Status = 0 // nobody was answered
	}
	s.mu.Unlock()
	finish()
	if g.response != nil {
		_ = g.response.send(w) // fails only if the client has gone
	}
}

// follow reports whether the request is over.
func (s *Sharer) follow(w http.ResponseWriter, req *exchange.Request, g *group) bool {
	defer s.leave(g)
	select {
	case <-g.done:
	case <-req.Withdraw:
		req.Withdrawn = true
		return true
	case <-req.Context().Done():
		return true
	}
	// The wait may have outlasted the apiserver's word, or met a block.
	allowed := g.response != nil && s.config.Allowed(req)
	if refusal := s.config.Recheck(req); refusal != nil {
		refusal.Write(w, req)
		return true
	}
	if !allowed {
		s.followers.WithLabelValues("requeued").Inc()
		return false
	}
	s.followers.WithLabelValues("served").Inc()
	// This stands in for the audit entry that the apiserver cannot write.
	s.log.Info("shared list", "user", req.Caller.User.Name, "client", req.Client.Name, "source", req.Source.Addr().String(),
		"path", exchange.Clip(req.URL.Path), "fieldSelector", exchange.Clip(req.Info.FieldSelector),
		"labelSelector", exchange.Clip(req.Info.LabelSelector), "auditID", g.response.header.Get("Audit-Id"))
	req.Status, req.Cached = http.StatusOK, true
	_ = g.response.send(w) // fails only if the client has gone
	return true
}
