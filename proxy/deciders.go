package proxy

import (
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/admin/inspect"
	"seawall.dev/seawall/proxy/internal/admin/owner"
	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/window"
	"seawall.dev/seawall/proxy/internal/stage/admission"
	"seawall.dev/seawall/proxy/internal/stage/blocks"
	"seawall.dev/seawall/proxy/internal/stage/identity"
	"seawall.dev/seawall/proxy/internal/stage/limits"
	"seawall.dev/seawall/proxy/internal/stage/parse"
	"seawall.dev/seawall/proxy/internal/stage/pressure"
	"seawall.dev/seawall/proxy/internal/stage/price"
	"seawall.dev/seawall/proxy/internal/stage/rules"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

// A cluster is what the deciders know of the apiservers. A replay learns it from its log.
type cluster struct {
	catalog parse.Catalog
	sizeOf  func(schema.GroupResource) catalog.Size
	groups  []string
	// serving returns the group that takes a group's requests at present.
	serving func(group string) string
	// cores is for apiservers that cannot be asked. loadCores, if not nil, stands in for the window
	// when heavy loads are judged.
	cores     int
	loadCores func() float64
}

// deciders are the stages that decide. They need neither a connection nor a file.
type deciders struct {
	cluster
	policy atomic.Pointer[rules.Set]

	windows   map[string]*window.Window // by upstream group
	admission admission.Groups
	levels    *identity.Levels
	pricer    *price.Pricer
	usage     *usage.Table
	blocks    *blocks.Enforcer
	limiter   *limits.Limiter
	memory    *pressure.Gauge
	storms    *storm.Guard
	owners    owner.Owners
	rules     *rules.Enforcer
}

func newDeciders(b *base, c cluster, stormChanged func(storm.Storm, storm.Change)) *deciders {
	d := &deciders{cluster: c}
	d.windows, d.admission = newAdmission(b, c)
	usual := d.windows[exchange.DefaultGroup]
	if c.loadCores == nil {
		c.loadCores = usual.Cores
	}
	d.levels = &identity.Levels{
		BreakGlassUsers:   sets.New(b.config.BreakGlassUsers...),
		ControlPlaneUsers: sets.New(b.config.ControlPlaneUsers...),
		Assigned:          func() map[string]exchange.Level { return d.policy.Load().Assigned },
	}
	d.pricer = price.New(price.Config{SizeOf: c.sizeOf, Replicas: usual.Replicas, MaxEstimates: b.limits.tracked / 2, Now: b.now})
	d.usage = usage.New(b.limits.tracked, b.now)
	d.blocks = blocks.New(d.levels.OfCaller, b.now, b.registry)
	d.limiter = limits.New(limits.Config{
		PerSecond: b.config.ClientQPS, Burst: b.config.ClientBurst, Streams: b.limits.clientStreams, Requests: b.limits.clientRequests,
		MaxClients: b.limits.tracked, Now: b.now,
	})
	d.memory = pressure.New(b.config.MemoryLimit, b.log, b.registry)
	d.storms = storm.New(storm.Config{
		MaxClients: b.limits.tracked, Cores: usual.Cores, LoadCores: c.loadCores, Now: b.now, Listen: stormChanged, Log: b.log,
		Describe: func(storms []storm.Storm) {
			inspect.PriceStorms(storms, d.usage.Rows())
			for i, s := range storms {
				storms[i].Owner = d.owners.Of(s)
			}
		},
	}, b.registry)
	d.rules = rules.New(rules.Config{Current: d.policy.Load, MaxClients: b.limits.tracked, Now: b.now}, b.registry)
	return d
}

// newAdmission gives each upstream group its window.
func newAdmission(b *base, c cluster) (map[string]*window.Window, admission.Groups) {
	windows, groups := map[string]*window.Window{}, admission.Groups{Controllers: map[string]*admission.Controller{}, Serving: c.serving}
	for _, group := range c.groups {
		config := admission.Config{Prefix: group + "/", Queue: b.queue(), MaxReads: b.config.MaxRequestsInflight, MaxWrites: b.config.MaxMutatingRequestsInflight}
		if group == exchange.DefaultGroup {
			config.Prefix, config.MaxReviews = "", b.config.MaxReviewsInflight
		}
		config.Window = window.New(window.Config{
			Name: config.Prefix + "window", AllowedDelay: b.config.MaxAddedDelay, FirstLoadDelay: b.config.MaxFirstLoadDelay,
			Queue: b.queue(), Cores: c.cores, Now: b.now,
		}, b.registry)
		windows[group], groups.Controllers[group] = config.Window, admission.New(config, b.registry)
	}
	return windows, groups
}

// decideBy puts a policy in force.
func (d *deciders) decideBy(given *policy.Policy, revision uint64) (*rules.Set, storm.Thresholds, error) {
	set, err := rules.NewSet(given, revision, d.groups)
	if err != nil {
		return nil, storm.Thresholds{}, err
	}
	d.policy.Store(set)
	for _, controller := range d.admission.Controllers {
		controller.SetShares(set.Shares)
	}
	thresholds := storm.Thresholds{
		Clients:      storm.Defaults.Clients,
		Demand:       given.Storms.MinCostPerSecond.Or(0),
		ReviewDemand: given.Storms.MinReviewCostPerSecond.Or(0),
		QuietTime:    given.Storms.QuietTime.Or(storm.Defaults.QuietTime),
	}
	if given.Storms.MinClients != nil {
		thresholds.Clients = *given.Storms.MinClients
	}
	d.storms.SetThresholds(thresholds)
	return set, thresholds, nil
}
