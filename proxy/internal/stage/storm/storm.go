// Package storm notices many clients repeating a costly shape, and moves those
// requests to the lowest level until they stop.
//
// A mass start of informers also has thousands of clients asking, refused and
// asking again. What tells it from a storm is what the served clients do next:
// an informer watches, and a storm does not, or soon comes back. So a storm is
// named within seconds, before most of its clients have been served even once.
//
// Reads, writes and open watches storm too. Most of those are cheap and many are
// ordinary, so they are judged only once the apiserver is strained, and a fleet that
// was steady before that is its victim.
//
// Clients are judged in fleets, and the narrowest fleet that is large enough
// applies: one workload; else workloads whose names differ only in numbers;
// else all others of the same level. An operator or a lone exporter therefore
// falls outside a storm even when it sends the very same request.
package storm

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// JudgeInterval is how often Judge is due.
const JudgeInterval = 500 * time.Millisecond

// Config sets up a Guard.
type Config struct {
	// MaxMembers bounds the clients tracked over all shapes of loads and reviews. Half as
	// many again are tracked for other requests.
	MaxMembers int
	// Strained reports whether the apiservers are asked for more than they can take, and Cores
	// returns their largest window.
	Strained func() bool
	Cores    func() float64
	Now      exchange.Clock
	// Price, if not nil, gives storms their Cost.
	Price func([]Storm)
	// Listen is told of each storm's start and end.
	Listen func(_ Storm, started bool)
	Log    *slog.Logger
}

// A Guard is the stage that detects storms.
type Guard struct {
	reporter *reporter
	strained func() bool
	cores    func() float64
	now      exchange.Clock
	price    func([]Storm)
	// watches has when each client last resumed a watch on a resource.
	watches *cache.Cache[watchKey, time.Time]
	// asked is the cost of everything since the last judgement.
	asked atomic.Int64
	// lightStorm says that there is one of light requests, which must then be followed.
	lightStorm atomic.Bool

	mu sync.Mutex
	// thresholds are those that were given, completed by the window of the moment.
	given, thresholds Thresholds
	current           []Storm
	crowds            map[crowdKey]*crowd
	// Many cheap requests must not take the places of a few costly ones.
	loadRoom, otherRoom room
	// usual is everything, as it was before any strain.
	everything, usual demand
	strainedSince     time.Time
}

// New returns a guard that knows of no storm.
func New(config Config, registry prometheus.Registerer) *Guard {
	return &Guard{
		reporter:   newReporter(config.Now, config.Listen, config.Log, registry),
		strained:   config.Strained,
		cores:      config.Cores,
		now:        config.Now,
		price:      config.Price,
		given:      Defaults,
		thresholds: Defaults,
		watches:    cache.New[watchKey, time.Time](config.MaxMembers),
		crowds:     map[crowdKey]*crowd{},
		loadRoom:   newRoom(config.MaxMembers), otherRoom: newRoom(config.MaxMembers / 2),
		everything: demand{memory: shortMemory}, usual: demand{memory: sustainedLoads},
	}
}

// SetThresholds applies from the next judgement on.
func (g *Guard) SetThresholds(t Thresholds) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.given, g.thresholds = t, t
}

// Storms returns those in progress, costliest first. The slice is read only.
func (g *Guard) Storms() []Storm {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.current
}

// Check demotes a request that is part of a storm. It refuses nothing.
func (g *Guard) Check(req *exchange.Request) *status.Refusal {
	if req.Rehearsal != nil {
		if g.wouldInclude(req) {
			demote(req)
			req.Rehearsal.LevelReason = "it is part of a storm"
		}
		return nil
	}
	if req.Caller.By == exchange.Anonymous || req.Kind == exchange.Review { // Relayed counts those
		return nil
	}
	g.countAsked(req)
	included := false
	if req.Kind == exchange.Watch && !req.Aggregated {
		included = g.admitWatch(req)
	}
	switch {
	case req.Load != nil && req.Load.Heavy():
		included = g.admitLoad(req) || included
	case req.Kind != exchange.Watch:
		included = g.admitRequest(req)
	}
	if included {
		demote(req)
	}
	return nil
}

// wouldInclude judges a rehearsal as Check judges a request, but counts nothing.
func (g *Guard) wouldInclude(req *exchange.Request) bool {
	rehearsal := req.Rehearsal
	switch {
	case rehearsal.AssumeStorm:
		return req.Load != nil || ordinary(req)
	case req.Load != nil && (req.Load.Heavy() || rehearsal.HideCost) && g.wouldIncludeLoad(req):
		return true
	case req.Kind == exchange.Watch:
		return ordinary(req) && g.wouldJoin(events, req)
	case rehearsal.HideCost:
		return ordinary(req) && (g.wouldJoin(heavyRequests, req) || g.wouldJoin(lightRequests, req))
	}
	k, tracked := g.kindOf(req)
	return tracked && g.wouldJoin(k, req)
}

func demote(req *exchange.Request) {
	if req.Enforce(exchange.DemoteStorm) {
		req.Storming, req.Level = true, exchange.Lowest
	}
}

// Relayed counts a review that is about to go upstream against its subject, and
// reports whether that subject is storming.
func (g *Guard) Relayed(req *exchange.Request, subject string) bool {
	shape := exchange.Shape{Verb: reviewVerb, Group: exchange.Clip(req.Info.APIGroup), Resource: exchange.Clip(req.Info.Resource)}
	g.asked.Add(int64(exchange.LightCost))
	g.mu.Lock()
	defer g.mu.Unlock()
	c, m := g.join(crowdKey{reviews, shape}, memberID{client: req.Client, workload: subject}, exchange.Workloads, "")
	if m == nil {
		return false
	}
	now := g.now()
	m.demand.add(exchange.LightCost, now)
	m.ask(false, now)
	return c.includes(c.fleetOf(m), m)
}

// Run starts and ends storms until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { g.Judge() }, JudgeInterval)
}

// Judge starts and ends storms once. It is for a clock that Run cannot follow.
func (g *Guard) Judge() {
	storms := g.findStorms()
	if g.price != nil && len(storms) > 0 {
		g.price(storms)
	}
	g.mu.Lock()
	g.current = storms
	g.mu.Unlock()
	g.reporter.update(storms)
}

// findStorms returns the storms of the moment.
func (g *Guard) findStorms() (storms []Storm) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.thresholds = g.given.within(g.cores())
	now, asked := g.now(), time.Duration(g.asked.Swap(0))
	if g.everything.add(asked, now); !g.strained() {
		g.usual.add(asked, now)
		g.strainedSince = now
	}
	j := judgement{now: now, strained: now.Sub(g.strainedSince) >= sustainedStrain, everything: g.everything.rate, usual: g.usual.rate}
	for key, c := range g.crowds {
		for _, m := range c.members {
			if m.forgettable(j.now, g.thresholds.QuietTime) {
				c.remove(m)
				g.roomFor(key.kind).leave(m.id)
			}
		}
		if len(c.members) == 0 {
			delete(g.crowds, key)
		}
		c.judge(&j, func(m *member) bool { return key.kind == loads && g.watching(key.shape, m) })
	}
	g.lightStorm.Store(j.light)
	slices.SortFunc(j.storms, func(a, b Storm) int { return cmp.Compare(b.Demand, a.Demand) })
	// A fleet can storm in two ways with one shape, as by its replays and by its events.
	seen := map[stormKey]bool{}
	for _, s := range j.storms {
		if key := (stormKey{s.Workload, s.Shape}); !seen[key] {
			seen[key], s.CostShare = true, s.Demand/j.tracked
			storms = append(storms, s)
		}
	}
	return storms
}
