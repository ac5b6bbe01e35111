package proxy

import (
	"context"
	"maps"
	"math"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"

	"seawall.dev/seawall/policy/service"
	"seawall.dev/seawall/proxy/internal/admin/history"
	"seawall.dev/seawall/proxy/internal/admin/inspect"
	"seawall.dev/seawall/proxy/internal/admin/owner"
	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/apiserver/frontproxy"
	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener/stall"
	"seawall.dev/seawall/proxy/internal/mirror/audit"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/queue/window"
	"seawall.dev/seawall/proxy/internal/stage/body"
	"seawall.dev/seawall/proxy/internal/stage/connection"
	"seawall.dev/seawall/proxy/internal/stage/forward"
	"seawall.dev/seawall/proxy/internal/stage/identity"
	"seawall.dev/seawall/proxy/internal/stage/mirror"
	"seawall.dev/seawall/proxy/internal/stage/outcome"
	"seawall.dev/seawall/proxy/internal/stage/review"
	"seawall.dev/seawall/proxy/internal/stage/sharedlist"
	"seawall.dev/seawall/proxy/internal/stage/storage"
	"seawall.dev/seawall/proxy/internal/stage/watches"
)

const budgetsFile, historyDir = "budgets.json", "history"

// parts are the chain, and those of its stages and tables that are also needed outside it.
type parts struct {
	*deciders
	chain chain.Chain
	// tasks must run for as long as requests are served.
	tasks []func(context.Context)

	apis       *catalog.Catalog
	frontProxy *frontproxy.FrontProxy
	reviews    *review.Cache
	copies     *copies.Set
	mirror     *mirror.Mirror
	storage    *storage.Guard
	watches    *watches.Registry
	history    *history.Archive
	inspector  *inspect.Inspector
}

// newParts builds each part from those above it. The OrDie constructors fail only on a bad
// configuration, and Own makes the same good one each time.
func newParts(b *base, files *files, upstreams *upstream.Set, connections connection.Stage, auditLog *audit.Log) *parts {
	p := &parts{apis: new(catalog.Catalog), frontProxy: frontproxy.New(files.frontProxy, b.config.DataDir, b.log)}
	events := new(service.Events)
	p.deciders = newDeciders(b, cluster{catalog: p.apis, sizeOf: p.apis.Size, groups: upstreams.Groups(), serving: upstreams.Serving}, inspect.StormPublisher(events))
	promauto.With(b.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "seawall_policy_revision", Help: "The revision in force."},
		func() float64 { return float64(p.policy.Load().Revision) })
	promauto.With(b.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "seawall_observe_enabled", Help: "1 while seawall only observes."},
		func() float64 { return oneIf(b.observing.Load()) })
	b.registry.MustRegister(window.Collector(maps.Values(p.windows)))

	tokens := identity.NewTokens(authenticationv1.NewForConfigOrDie(upstreams.Own()).TokenReviews(), b.limits.tracked, p.windows[exchange.DefaultGroup], b.log, b.registry)
	identifier := &identity.Identifier{
		Certificates: &identity.Certificates{Roots: files.clientCAs, Forwardable: p.frontProxy.Check}, Tokens: tokens, Levels: p.levels, Refused: p.usage.Unidentified,
	}
	p.reviews, p.tasks = newReviewCache(b, upstreams, p.deciders)
	access := access{apis: p.apis, tokens: tokens, reviews: p.reviews}

	slowReaders := stall.NewSlowReaders(int(b.limits.unreadBytes / heldPerWatch))
	forwarder := forward.New(upstreams, p.frontProxy, b.log)
	forwarder.SlowReaders = slowReaders
	p.copies = newCopies(b, p.memory, upstreams, p.apis)
	var stale mirror.Outage
	if b.config.MirrorStaleFor > 0 {
		memory := newOutage(b, upstreams, access)
		stale, identifier.Offline, p.tasks = memory, memory.Identify, append(p.tasks, memory.Run)
	}
	p.mirror = newMirror(b, p.deciders, p.copies, access, stale, slowReaders, auditLog)
	own := kubernetes.NewForConfigOrDie(upstreams.Own())
	p.storage = storage.New(storage.Config{
		Quota: b.config.EtcdQuota, Listen: inspect.GrowthPublisher(events), Log: b.log,
		ReadSize: func(ctx context.Context) (int64, error) {
			return catalog.DatabaseSize(ctx, own.Discovery().RESTClient())
		},
		Objects: func(resource schema.GroupResource) int64 { return p.apis.Size(resource).Objects },
	}, b.registry)
	p.watches = watches.New(b.limits.clientWatches, b.registry)
	p.watches.Blocked = p.blocks.Of

	p.chain = newChain(p.deciders, serving{
		outcome:  outcome.New(outcome.NewHeaders(upstreams.Own(), upstreams.TransportSecurity), b.log, b.registry).Wrap,
		identity: identifier.Wrap, connection: connections.Wrap, watches: p.watches.Wrap, body: body.New(b.limits.bodyBytes, b.queue()).Wrap,
		apis: p.apis, collect: p.rules.Collector(access.authorized), review: p.reviews.Wrap, warn: p.storms.Wrap, noteMirror: p.mirror.Explain, mirror: p.mirror.Wrap,
		storage: p.storage.Wrap, checkStorage: p.storage.Check, sharedList: newSharing(b, p.deciders, access), forward: forwarder.Wrap,
	})

	p.history = history.New(history.Config{
		Sources: history.Sources{Usage: p.usage, Storms: p.storms.Storms, Observing: b.observing.Load, Nodes: p.nodes},
		Dir:     filepath.Join(b.config.DataDir, historyDir), MaxSize: b.config.HistoryMaxSize, Log: b.log,
	}, b.registry)
	events.OnPublish = p.history.Note
	p.inspector = &inspect.Inspector{
		Gate: b.gate, Events: events, Chain: p.chain, Authorizes: p.reviews.Authorizes, FlushReviews: p.reviews.Flush,
		APIs: p.apis, Tokens: tokens, Levels: p.levels, Usage: p.usage, Blocks: p.blocks, Storms: p.storms, Storage: p.storage, Upstreams: upstreams,
		Copies: p.copies, CopyKey: p.mirror.KeyOf,
		HeavySeats: func(u *upstream.Upstream) int { return int(math.Ceil(p.windows[u.Group].Of(u.Host))) },
	}
	p.followUpstreams(b, upstreams)

	owners := owner.New(owner.Config{
		Client: own, Window: p.windows[exchange.DefaultGroup], Calm: p.windows[exchange.DefaultGroup].Calm,
		Storms: p.storms.Storms, Usage: p.usage, Blocks: p.blocks, Log: b.log,
	}, &p.owners)
	p.tasks = append(p.tasks, owners.Run, p.storage.Run, p.usage.Run, p.storms.Run, p.memory.Run, p.history.Run, p.rules.KeepIn(filepath.Join(b.config.DataDir, budgetsFile), b.log),
		func(ctx context.Context) { p.apis.Follow(ctx, upstreams.Own(), b.log) },
		func(ctx context.Context) {
			p.frontProxy.Follow(ctx, corev1.NewForConfigOrDie(upstreams.Own()).ConfigMaps(frontproxy.Namespace))
		})
	if !p.copies.Choice().Off() {
		p.tasks = append(p.tasks, p.copies.Run, p.mirror.Run)
	}
	return p
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (p *parts) nodes() int64 { return p.apis.Size(schema.GroupResource{Resource: "nodes"}).Objects }

// followUpstreams has each apiserver's objects counted, and gives the windows their feedback.
func (p *parts) followUpstreams(b *base, upstreams *upstream.Set) {
	upstreams.OnHealth = func(u *upstream.Upstream) {
		p.windows[u.Group].Refresh()
		p.inspector.UpstreamChanged(u)
	}
	count := func(ctx context.Context, u *upstream.Upstream) { p.apis.Count(ctx, u.Host, upstreams.OwnAt(u), b.log) }
	probe := func(ctx context.Context, u *upstream.Upstream) {
		configMaps := corev1.NewForConfigOrDie(upstreams.OwnAt(u)).ConfigMaps(frontproxy.Namespace)
		p.windows[u.Group].Follow(ctx, window.Upstream{
			Name:  u.Host,
			Ready: u.Ready,
			Cores: func() int { return p.apis.Cores(u.Host) },
			// Every cluster has this object, and seawall may already read it. From the watch cache, a
			// slow etcd is not taken for a busy apiserver.
			Probe: func(ctx context.Context) error {
				_, err := configMaps.Get(ctx, frontproxy.ConfigMapName, metav1.GetOptions{ResourceVersion: "0"})
				return err
			},
		})
	}
	upstreams.Tasks = append(upstreams.Tasks, count, probe)
}

func newReviewCache(b *base, upstreams *upstream.Set, d *deciders) (_ *review.Cache, tasks []func(context.Context)) {
	config := review.Config{
		Lifetimes: review.Lifetimes{TTL: b.config.ReviewCacheTTL, StaleFor: b.config.ReviewCacheStaleFor},
		Blocks:    d.blocks,
		Entries:   b.limits.tracked / 2,
		Down:      upstreams.Down,
		Storms:    d.storms.Relayed,
		Reviewer:  authorizationv1.NewForConfigOrDie(upstreams.Own()).SubjectAccessReviews(),
		Seat:      d.admission.Controllers[exchange.DefaultGroup].SeatReview,
	}
	if b.config.ShareNodeReviews {
		config.WebhookCheck = newWebhookCheck(b, upstreams)
		tasks = append(tasks, config.WebhookCheck.Run)
	}
	cache := review.New(config, b.registry)
	return cache, append(tasks, func(ctx context.Context) { cache.Follow(ctx, metadata.NewForConfigOrDie(upstreams.Own())) })
}

func newWebhookCheck(b *base, upstreams *upstream.Set) *review.WebhookCheck {
	check := review.NewWebhookCheck(b.log, b.registry)
	update := func() {
		reviewers := map[string]review.RulesReviewer{}
		for _, u := range upstreams.All() {
			reviewers[u.Host] = authorizationv1.NewForConfigOrDie(upstreams.OwnAt(u)).SelfSubjectRulesReviews()
		}
		check.SetUpstreams(reviewers)
	}
	update()
	upstreams.OnMembers = append(upstreams.OnMembers, update)
	return check
}

// newSharing returns nil without --share-lists.
func newSharing(b *base, d *deciders, access access) chain.Wrapper {
	if !b.config.ShareLists {
		return nil
	}
	return sharedlist.New(sharedlist.Config{
		Budget:  b.limits.sharedBytes,
		Waiting: func(req *exchange.Request) bool { return d.admission.Delay(req) > 0 },
		Local:   access.apis.Local,
		Recheck: d.blocks.Recheck,
		Allowed: func(req *exchange.Request) bool {
			caller, _ := access.allowedCaller(req)
			return caller != nil
		},
	}, b.log, b.registry).Wrap
}
