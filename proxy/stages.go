package proxy

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/proxy/internal/admission"
	"seawall.dev/seawall/proxy/internal/capacity"
	"seawall.dev/seawall/proxy/internal/catalog"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/frontproxy"
	"seawall.dev/seawall/proxy/internal/identity"
	"seawall.dev/seawall/proxy/internal/review"
	"seawall.dev/seawall/proxy/internal/seating"
	"seawall.dev/seawall/proxy/internal/share"
	"seawall.dev/seawall/proxy/internal/storm"
)

// The OrDie constructors below fail only on a bad configuration, and Own makes
// the same good one each time.

func (s *Server) newFrontProxy() *frontproxy.FrontProxy {
	frontProxy := frontproxy.New(s.files.frontProxy, s.config.DataDir, s.log)
	configMaps := corev1.NewForConfigOrDie(s.upstreams.Own()).ConfigMaps(frontproxy.Namespace)
	s.background = append(s.background, func(ctx context.Context) { frontProxy.Follow(ctx, configMaps) })
	s.warm = frontProxy.Current
	return frontProxy
}

func (s *Server) newTokens() *identity.Tokens {
	return identity.NewTokens(authenticationv1.NewForConfigOrDie(s.upstreams.Own()).TokenReviews(), s.log, s.registry)
}

func (s *Server) newIdentifier(frontProxy *frontproxy.FrontProxy, tokens *identity.Tokens) stage {
	return &identity.Identifier{
		Certificates: &identity.Certificates{Roots: s.files.clientCAs, Forwardable: frontProxy.Check},
		Tokens:       tokens,
		Levels: &identity.Levels{
			BreakGlassUsers:   sets.New(s.config.BreakGlassUsers...),
			ControlPlaneUsers: sets.New(s.config.ControlPlaneUsers...),
		},
	}
}

func (s *Server) newReviewCache(storms *storm.Guard) *review.Cache {
	config := review.Config{
		TTL:      s.config.ReviewCacheTTL,
		StaleFor: s.config.ReviewCacheStaleFor,
		Down:     s.upstreams.Down,
		Storms:   storms.Relayed,
		Reviewer: authorizationv1.NewForConfigOrDie(s.upstreams.Own()).SubjectAccessReviews(),
		Seats:    seating.NewPool("reviews", s.config.MaxReviewsInflight*len(s.upstreams.All()), s.config.QueueTimeout, s.registry),
	}
	if s.config.ShareNodeReviews {
		config.Gate = s.newGate()
	}
	cache := review.New(config, s.registry)
	objects := metadata.NewForConfigOrDie(s.upstreams.Own())
	s.background = append(s.background, func(ctx context.Context) { cache.Follow(ctx, objects) })
	return cache
}

func (s *Server) newGate() *review.Gate {
	reviewers := map[string]review.RulesReviewer{}
	for _, u := range s.upstreams.All() {
		reviewers[u.Host] = authorizationv1.NewForConfigOrDie(s.upstreams.OwnAt(u)).SelfSubjectRulesReviews()
	}
	gate := review.NewGate(reviewers, s.log, s.registry)
	s.background = append(s.background, gate.Run)
	return gate
}

func (s *Server) newAdmission(limits *capacity.Tracker) *admission.Controller {
	return admission.New(admission.Config{
		Upstreams:  len(s.upstreams.All()),
		ReadSeats:  s.config.MaxRequestsInflight,
		WriteSeats: s.config.MaxMutatingRequestsInflight,
		MaxWait:    s.config.QueueTimeout,
		Capacity:   limits,
	}, s.registry)
}

func (s *Server) newCatalog() *catalog.Catalog {
	apis, each := new(catalog.Catalog), map[string]*rest.Config{}
	for _, u := range s.upstreams.All() {
		each[u.Host] = s.upstreams.OwnAt(u)
	}
	s.background = append(s.background, func(ctx context.Context) { apis.Follow(ctx, s.upstreams.Own(), each, s.log) })
	return apis
}

func (s *Server) newCapacity(apis *catalog.Catalog) *capacity.Tracker {
	var upstreams []capacity.Upstream
	for _, u := range s.upstreams.All() {
		configMaps := corev1.NewForConfigOrDie(s.upstreams.OwnAt(u)).ConfigMaps(frontproxy.Namespace)
		upstreams = append(upstreams, capacity.Upstream{
			Name:  u.Host,
			Ready: u.Ready,
			Cores: func() int { return apis.Cores(u.Host) },
			// Every cluster has this object, and seawall may already read it.
			Probe: func(ctx context.Context) error {
				_, err := configMaps.Get(ctx, frontproxy.ConfigMapName, metav1.GetOptions{})
				return err
			},
		})
	}
	tracker := capacity.New(upstreams, s.config.MaxAddedDelay, s.registry)
	s.background = append(s.background, tracker.Run)
	return tracker
}

func (s *Server) newStormGuard() *storm.Guard {
	guard := storm.New(s.log, s.registry)
	s.background = append(s.background, guard.Run)
	return guard
}

func (s *Server) newSharer(apis *catalog.Catalog, queues *admission.Controller, tokens *identity.Tokens, reviews *review.Cache) stage {
	return share.New(share.Config{
		Budget:  shareBudget,
		Waiting: queues.HeavyLoadsWait,
		Local:   apis.Local,
		Allowed: func(req *exchange.Request) bool {
			caller := tokens.Confirm(req, s.config.ReviewCacheTTL)
			return caller != nil && reviews.Allows(caller, req)
		},
	}, s.log, s.registry)
}
