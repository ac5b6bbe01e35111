package proxy

import (
	"context"
	"math"
	"path/filepath"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"

	"seawall.dev/seawall/policy/service"
	"seawall.dev/seawall/proxy/internal/admin/history"
	"seawall.dev/seawall/proxy/internal/admin/inspect"
	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/apiserver/frontproxy"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener/stall"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/queue/window"
	"seawall.dev/seawall/proxy/internal/stage/admission"
	"seawall.dev/seawall/proxy/internal/stage/blocks"
	"seawall.dev/seawall/proxy/internal/stage/forward"
	"seawall.dev/seawall/proxy/internal/stage/identity"
	"seawall.dev/seawall/proxy/internal/stage/mirror"
	"seawall.dev/seawall/proxy/internal/stage/parse"
	"seawall.dev/seawall/proxy/internal/stage/pressure"
	"seawall.dev/seawall/proxy/internal/stage/price"
	"seawall.dev/seawall/proxy/internal/stage/review"
	"seawall.dev/seawall/proxy/internal/stage/rules"
	"seawall.dev/seawall/proxy/internal/stage/sharedlist"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
	"seawall.dev/seawall/proxy/internal/stage/watches"
)

// parts are the stages and tables that more than the chain needs.
type parts struct {
	policy atomic.Pointer[rules.Set]

	frontProxy *frontproxy.FrontProxy
	tokens     *identity.Tokens
	levels     *identity.Levels
	apis       *catalog.Catalog
	windows    map[string]*window.Window // by upstream group
	describer  parse.Describer
	pricer     *price.Pricer
	usage      *usage.Table
	watches    *watches.Registry
	blocks     *blocks.Enforcer
	storms     *storm.Guard
	rules      *rules.Enforcer
	reviews    *review.Cache
	admission  admission.Groups
	copies     *copies.Set
	mirror     *mirror.Mirror
	patience   *stall.Patience
	memory     *pressure.Gauge
	inspector  *inspect.Inspector
	forwarder  *forward.Forwarder
	history    *history.Archive
}

// A cluster is what the steps that decide know of the apiservers. A replay learns it from its log.
type cluster struct {
	parse.Catalog
	sizeOf func(schema.GroupResource) catalog.Size
	// loadCores is the window of which a storm of heavy loads asks for a share.
	loadCores func() float64
}

// addDeciders makes the parts that decide, after addAdmission. They need neither a connection nor a file.
func (s *Server) addDeciders(p *parts, c cluster, listen func(_ storm.Storm, started bool)) {
	usual := p.windows[exchange.DefaultGroup]
	p.levels = &identity.Levels{
		BreakGlassUsers:   sets.New(s.config.BreakGlassUsers...),
		ControlPlaneUsers: sets.New(s.config.ControlPlaneUsers...),
		Assigned:          func() map[string]exchange.Level { return p.policy.Load().Assigned },
	}
	p.describer, p.usage = parse.Describer{Catalog: c.Catalog}, usage.New(s.limits.tracked, s.now)
	p.memory = pressure.New(s.config.MemoryLimit, s.log, s.registry)
	p.pricer = price.New(price.Config{
		SizeOf: c.sizeOf, Replicas: usual.Replicas, MaxEstimates: s.limits.tracked / 2, Now: s.now,
	})
	p.blocks = blocks.New(p.levels.OfCaller, s.now, s.registry)
	p.storms = storm.New(storm.Config{
		MaxClients: s.limits.tracked, Cores: usual.Cores, LoadCores: c.loadCores, Now: s.now, Listen: listen, Log: s.log,
		Price: func(storms []storm.Storm) { inspect.PriceStorms(storms, p.usage.Rows()) },
	}, s.registry)
	p.rules = rules.New(rules.Config{Current: p.policy.Load, Authorized: p.authorized, MaxClients: s.limits.tracked, Now: s.now}, s.registry)
}

func (s *Server) newParts() *parts {
	p := &parts{
		frontProxy: s.newFrontProxy(), apis: s.newCatalog(), inspector: new(inspect.Inspector),
		watches: watches.New(s.limits.client, s.registry),
	}
	promauto.With(s.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "seawall_policy_revision", Help: "The revision in force."},
		func() float64 { return float64(p.policy.Load().Revision) })
	s.addAdmission(p, s.upstreams.Groups(), s.upstreams.Serving, 0)
	s.probeUpstreams(p)
	p.tokens = s.newTokens(p)
	s.addDeciders(p, cluster{Catalog: p.apis, sizeOf: p.apis.Size, loadCores: p.windows[exchange.DefaultGroup].Cores}, p.inspector.StormChanged)
	p.watches.Blocked = p.blocks.Of
	s.background = append(s.background, p.rules.KeepIn(filepath.Join(s.config.DataDir, budgetsFile), s.log))
	p.reviews = s.newReviewCache(p)
	p.patience = stall.NewPatience(int(s.limits.unreadBytes / heldPerWatch))
	p.forwarder = forward.New(s.upstreams, p.frontProxy, s.log)
	p.forwarder.Patience = p.patience
	s.addMirror(p)
	*p.inspector = inspect.Inspector{
		Gate: s.gate, Events: new(service.Events), Authorizes: p.reviews.Authorizes, FlushReviews: p.reviews.Flush,
		APIs: p.apis, Tokens: p.tokens, Levels: p.levels, Usage: p.usage, Blocks: p.blocks, Storms: p.storms, Upstreams: s.upstreams,
		Copies: p.copies, CopyKey: p.mirror.KeyOf,
		HeavySeats: func(u *upstream.Upstream) int { return int(math.Ceil(p.windows[u.Group].Of(u.Host))) },
	}
	s.addHistory(p)
	s.upstreams.OnHealth = func(u *upstream.Upstream) {
		p.windows[u.Group].Refresh()
		p.inspector.UpstreamChanged(u)
	}
	s.background = append(s.background, p.usage.Run, p.storms.Run, p.memory.Run)
	return p
}

// The OrDie constructors below fail only on a bad configuration, and Own makes
// the same good one each time.

func (s *Server) newFrontProxy() *frontproxy.FrontProxy {
	frontProxy := frontproxy.New(s.files.frontProxy, s.config.DataDir, s.log)
	configMaps := corev1.NewForConfigOrDie(s.upstreams.Own()).ConfigMaps(frontproxy.Namespace)
	s.background = append(s.background, func(ctx context.Context) { frontProxy.Follow(ctx, configMaps) })
	return frontProxy
}

func (s *Server) newTokens(p *parts) *identity.Tokens {
	return identity.NewTokens(authenticationv1.NewForConfigOrDie(s.upstreams.Own()).TokenReviews(),
		s.limits.tracked, p.windows[exchange.DefaultGroup], s.log, s.registry)
}

func (s *Server) identify(next exchange.Handler) exchange.Handler {
	identifier := &identity.Identifier{
		Certificates: &identity.Certificates{Roots: s.files.clientCAs, Forwardable: s.parts.frontProxy.Check},
		Tokens:       s.parts.tokens,
		Refused:      s.parts.usage.Unidentified,
	}
	return identifier.Wrap(next)
}

func (s *Server) newReviewCache(p *parts) *review.Cache {
	config := review.Config{
		Lifetimes: review.Lifetimes{TTL: s.config.ReviewCacheTTL, StaleFor: s.config.ReviewCacheStaleFor},
		Blocks:    p.blocks,
		Entries:   s.limits.tracked / 2,
		Down:      s.upstreams.Down,
		Storms:    p.storms.Relayed,
		Reviewer:  authorizationv1.NewForConfigOrDie(s.upstreams.Own()).SubjectAccessReviews(),
		Seat:      p.admission.Controllers[exchange.DefaultGroup].SeatReview,
	}
	if s.config.ShareNodeReviews {
		config.WebhookCheck = s.newWebhookCheck()
	}
	cache := review.New(config, s.registry)
	objects := metadata.NewForConfigOrDie(s.upstreams.Own())
	s.background = append(s.background, func(ctx context.Context) { cache.Follow(ctx, objects) })
	return cache
}

func (s *Server) newWebhookCheck() *review.WebhookCheck {
	check := review.NewWebhookCheck(s.log, s.registry)
	update := func() {
		reviewers := map[string]review.RulesReviewer{}
		for _, u := range s.upstreams.All() {
			reviewers[u.Host] = authorizationv1.NewForConfigOrDie(s.upstreams.OwnAt(u)).SelfSubjectRulesReviews()
		}
		check.SetUpstreams(reviewers)
	}
	update()
	s.upstreams.OnMembers = append(s.upstreams.OnMembers, update)
	s.background = append(s.background, check.Run)
	return check
}

func (s *Server) newCatalog() *catalog.Catalog {
	apis := new(catalog.Catalog)
	s.background = append(s.background, func(ctx context.Context) { apis.Follow(ctx, s.upstreams.Own(), s.log) })
	s.upstreams.Tasks = append(s.upstreams.Tasks, func(ctx context.Context, u *upstream.Upstream) {
		apis.Count(ctx, u.Host, s.upstreams.OwnAt(u), s.log)
	})
	return apis
}

func (s *Server) newSharing() func(next exchange.Handler) exchange.Handler {
	if !s.config.ShareLists {
		return func(next exchange.Handler) exchange.Handler { return next }
	}
	p := s.parts
	return sharedlist.New(sharedlist.Config{
		Budget:  s.limits.sharedBytes,
		Waiting: p.waits,
		Local:   p.apis.Local,
		Recheck: p.blocks.Recheck,
		Allowed: func(req *exchange.Request) bool { return p.vouchedFor(req) != nil },
	}, s.log, s.registry).Wrap
}
