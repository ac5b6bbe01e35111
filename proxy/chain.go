package proxy

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"

	"seawall.dev/seawall/proxy/internal/admission"
	"seawall.dev/seawall/proxy/internal/body"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/forward"
	"seawall.dev/seawall/proxy/internal/frontproxy"
	"seawall.dev/seawall/proxy/internal/identity"
	"seawall.dev/seawall/proxy/internal/parse"
	"seawall.dev/seawall/proxy/internal/ratelimit"
	"seawall.dev/seawall/proxy/internal/report"
	"seawall.dev/seawall/proxy/internal/review"
	"seawall.dev/seawall/proxy/internal/seating"
)

// bodyBudget bounds the large request bodies held in memory.
const bodyBudget = 128 << 20

type stage interface {
	Wrap(next exchange.Handler) exchange.Handler
}

// buildChain is the one place that orders the stages.
func (s *Server) buildChain() http.Handler {
	frontProxy := s.newFrontProxy()
	stages := []stage{
		// First, so that it sees every outcome.
		report.New(s.log, s.registry),
		parse.Guard{},
		// Everything after it needs to know who asks.
		s.newIdentifier(frontProxy),
		// Before any work is done for a request.
		ratelimit.New(s.config.ClientQPS, s.config.ClientBurst),
		// Before any seat is taken, so that a slow sender holds none.
		body.New(bodyBudget),
		// Before the queues, so that a hit never waits.
		s.newReviewCache(),
		s.newAdmission(),
	}
	// It strips identity headers at the last moment, when the names are freshest.
	forwarder := forward.New(s.upstreams, frontProxy, s.log)
	s.endWatches = forwarder.EndWatches

	chain := exchange.Handler(forwarder.Serve)
	for _, stage := range slices.Backward(stages) {
		chain = stage.Wrap(chain)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && rand.Float64() < s.config.GoawayChance {
			w.Header().Set("Connection", "close") // net/http sends GOAWAY, and lets open streams finish
		}
		chain(w, parse.Request(r))
	})
}

// The OrDie constructors below fail only on a bad configuration, and Own makes
// the same good one each time.

func (s *Server) newFrontProxy() *frontproxy.FrontProxy {
	frontProxy := frontproxy.New(s.files.frontProxy, s.config.DataDir, s.log)
	configMaps := corev1.NewForConfigOrDie(s.upstreams.Own()).ConfigMaps(frontproxy.Namespace)
	s.background = append(s.background, func(ctx context.Context) { frontProxy.Follow(ctx, configMaps) })
	s.warm = append(s.warm, frontProxy.Current)
	return frontProxy
}

func (s *Server) newIdentifier(frontProxy *frontproxy.FrontProxy) stage {
	tokens := identity.NewTokens(authenticationv1.NewForConfigOrDie(s.upstreams.Own()).TokenReviews(), s.log, s.registry)
	return &identity.Identifier{
		Certificates: &identity.Certificates{Roots: s.files.clientCAs, Forwardable: frontProxy.Check},
		Tokens:       tokens,
		Levels: &identity.Levels{
			BreakGlassUsers:   sets.New(s.config.BreakGlassUsers...),
			ControlPlaneUsers: sets.New(s.config.ControlPlaneUsers...),
		},
	}
}

func (s *Server) newReviewCache() stage {
	config := review.Config{
		TTL:      s.config.ReviewCacheTTL,
		StaleFor: s.config.ReviewCacheStaleFor,
		Down:     s.upstreams.Down,
		Seats:    seating.NewPool("reviews", s.config.MaxReviewsInflight*len(s.upstreams.All()), s.config.QueueTimeout, s.registry),
	}
	if s.config.ShareNodeReviews {
		config.Nodes = s.newNodeSharing()
	}
	cache := review.New(config, s.registry)
	objects := metadata.NewForConfigOrDie(s.upstreams.Own())
	s.background = append(s.background, func(ctx context.Context) { cache.Follow(ctx, objects) })
	return cache
}

func (s *Server) newNodeSharing() *review.NodeSharing {
	reviewers := map[string]review.RulesReviewer{}
	for _, u := range s.upstreams.All() {
		reviewers[u.Host] = authorizationv1.NewForConfigOrDie(s.upstreams.OwnAt(u)).SelfSubjectRulesReviews()
	}
	gate := review.NewGate(reviewers, s.log, s.registry)
	s.background = append(s.background, gate.Run)
	return &review.NodeSharing{Gate: gate, Reviewer: authorizationv1.NewForConfigOrDie(s.upstreams.Own()).SubjectAccessReviews()}
}

func (s *Server) newAdmission() stage {
	return admission.New(admission.Config{
		Upstreams:  len(s.upstreams.All()),
		ReadSeats:  s.config.MaxRequestsInflight,
		WriteSeats: s.config.MaxMutatingRequestsInflight,
		MaxWait:    s.config.QueueTimeout,
	}, s.registry)
}
