package storm

import (
	"cmp"
	"slices"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/replica"
)

// Thresholds say what counts as a storm.
type Thresholds struct {
	// Clients make a fleet.
	Clients int
	// A storm asks for this much upstream time per second, and ends below half of
	// it, or after QuietTime without a request. Zero stands for a share of the window.
	Demand, ReviewDemand time.Duration
	QuietTime            time.Duration
}

// Defaults hold until a policy says otherwise.
var Defaults = Thresholds{Clients: 10, QuietTime: longTime}

const (
	// few of anything are no accident: clients that do not watch, or one client's loads in a row.
	few = 3
	// Within shortTime a burst is over, and an informer has begun to watch.
	shortTime = 2 * time.Second
	// What has gone on for longTime is a habit: a client's watch, or the coming of new clients.
	longTime = 30 * time.Second
)

// stormDemand returns what a fleet must ask for, in cores.
func (g *Guard) stormDemand(k kind) float64 {
	switch k {
	case loads:
		return cmp.Or(g.thresholds.Demand.Seconds(), g.config.LoadCores()/2)
	case events: // the window cannot hold these back, so fewer are a storm
		return cmp.Or(g.thresholds.Demand.Seconds(), g.config.Cores()/4)
	case reviews:
		return cmp.Or(g.thresholds.ReviewDemand.Seconds(), g.config.Cores()/4)
	default:
		return cmp.Or(g.thresholds.Demand.Seconds(), g.config.Cores()/2)
	}
}

// findStorms returns the storms of the moment.
func (g *Guard) findStorms() []Storm {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.busy.age(min(g.stormDemand(events), g.stormDemand(reviews)))
	var storms []Storm
	var everything float64
	now := g.config.Now()
	for _, a := range g.activities {
		for _, c := range a.clients {
			if c.forgettable(now, g.thresholds.QuietTime) {
				g.forget(a, c)
			}
		}
		tallies := g.tally(a, now)
		a.addReplicas(tallies)
		storms = append(storms, g.judge(a, tallies, now)...)
		for _, t := range tallies {
			everything += t.Demand
		}
	}
	slices.SortFunc(storms, func(a, b Storm) int { return cmp.Compare(b.Demand, a.Demand) })
	// A fleet can storm in two ways with one shape, as by its replays and by its events.
	seen, distinct := map[stormKey]bool{}, storms[:0]
	for _, s := range storms {
		if key := (stormKey{s.Workload, s.Shape}); !seen[key] {
			seen[key], s.CostShare = true, s.Demand/everything
			distinct = append(distinct, s)
		}
	}
	return distinct
}

// tally sums up each fleet.
func (g *Guard) tally(a *activity, now time.Time) map[fleet]replica.Tally {
	type address struct {
		fleet  fleet
		client exchange.Client
	}
	tallies, seen := map[fleet]replica.Tally{}, map[address]bool{}
	for _, c := range a.clients {
		f := a.fleetOf(c, g.thresholds.Clients)
		// Strangers who hang up before they are forbidden must not make a storm for others to join.
		trusted := f.tier == oneWorkload || c.authorized
		if !trusted && a.kind != loads { // most loads of a storm are never served
			continue
		}
		one := replica.Tally{Clients: 1, Demand: c.demand.at(now), Idle: now.Sub(c.demand.updated)}
		switch {
		case c.unanswered >= few && trusted:
			one.Pollers = 1
		case c.served == 0, c.asks == 1 && now.Sub(c.servedAt) < shortTime:
		case c.served < few && g.watching(a.shape, c):
			one.Watchers = 1
		default:
			one.Pollers = 1
		}
		// A user at one address counts once, but for its connections that repeat.
		if at := (address{f, c.id.client}); seen[at] && (c.asks < 2 || one.Idle > g.thresholds.QuietTime) {
			one.Clients = 0
		} else if c.id.port != 0 {
			seen[at] = true
		}
		if c.asks > 1 && trusted {
			one.Repeaters = one.Clients
		}
		tallies[f] = tallies[f].Plus(one)
	}
	return tallies
}

// judge decides which fleets are storms.
func (g *Guard) judge(a *activity, tallies map[fleet]replica.Tally, now time.Time) (storms []Storm) {
	wasCostly, repeats, threshold := a.costly, map[fleet]bool{}, g.stormDemand(a.kind)
	a.costly = map[fleet]time.Time{}
	for f, t := range tallies {
		goesOn := a.isStorm(f) && t.Demand >= threshold/2
		if t.Idle > g.thresholds.QuietTime || !goesOn && (t.Demand < threshold || t.Clients < g.thresholds.Clients) {
			continue
		}
		a.costly[f] = cmp.Or(wasCostly[f], now)
		if goesOn || g.keepsAsking(a.kind, f, t, now.Sub(a.costly[f])-t.Idle) {
			repeats[f] = t.Repeaters >= g.thresholds.Clients
			a.verdictOn(f).Storm.Store(true)
			storms = append(storms, Storm{Workload: f.name, Shape: a.shape, Clients: t.Clients, Demand: t.Demand, tier: f.tier, reviews: a.kind == reviews})
		}
	}
	for f, verdict := range a.verdicts {
		repeated, named := repeats[f]
		verdict.Storm.Store(named)
		if verdict.Repeats.Store(repeated); a.sizes[f] == 0 {
			delete(a.verdicts, f)
		}
	}
	return storms
}

// keepsAsking tells a storm from a burst, for a fleet that has asked for much for so long.
func (g *Guard) keepsAsking(k kind, f fleet, t replica.Tally, lasted time.Duration) bool {
	repeats, related := t.Repeaters >= g.thresholds.Clients, f.tier != others
	switch k {
	case loads:
		return t.Pollers >= min(few, g.thresholds.Clients) && t.Pollers > t.Watchers && (repeats || related && lasted >= shortTime)
	case reviews:
		return lasted >= shortTime && (repeats || related)
	default:
		return lasted >= shortTime && repeats || related && lasted >= longTime
	}
}
