package storm

import (
	"cmp"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// Thresholds say what counts as a storm.
type Thresholds struct {
	// Clients make a fleet, and as many repeating make it a storm.
	Clients int
	// A storm asks for this much upstream time per second, and ends below half of
	// it, or after QuietTime without a request. Zero stands for a share of the window.
	Demand, ReviewDemand time.Duration
	QuietTime            time.Duration
}

// Defaults hold until a policy says otherwise.
var Defaults = Thresholds{Clients: 10, QuietTime: 30 * time.Second}

func (t Thresholds) within(cores float64) Thresholds {
	window := time.Duration(cores * float64(time.Second))
	t.Demand, t.ReviewDemand = cmp.Or(t.Demand, window/2), cmp.Or(t.ReviewDemand, window/4)
	return t
}

const (
	// fewPollers is how many served clients must be seen not to watch.
	fewPollers = 3
	// A client whose loads an apiserver works on this often in a row is polling, even if it also watches.
	relentless = 3
	// A fleet whose clients each come once is a storm if it keeps coming.
	sustainedLoads   = 30 * time.Second
	sustainedReviews = 3 * time.Second
	// A burst of other requests, or of events, is no storm.
	sustainedOthers = 2 * time.Second
	// The backlog that a hiccup leaves is worked off within sustainedStrain.
	sustainedStrain = 3 * time.Second

	// While an apiserver is strained, a fleet needs only this part of a storm's demand,
	// since it is being paced. It must then make this part of all demand.
	strainedDemand, strainedShare = 1.0 / 8, 1.0 / 4
)

// A tally sums up a fleet.
type tally struct {
	// demand is that on all replicas, and own that on this one.
	demand, own float64
	lastAsk     time.Time
	// A user at one address counts once, but for its connections that repeat.
	addresses          map[exchange.Client]bool
	clients, repeaters int
	watchers, pollers  int
	// insisters are the repeaters on this replica that have asked again by themselves.
	insisters int
}

func (t *tally) count(m *member, now time.Time, quietTime time.Duration, watching, trusted bool) {
	t.demand += m.demand.at(now)
	t.own = t.demand
	if m.demand.updated.After(t.lastAsk) {
		t.lastAsk = m.demand.updated
	}
	switch {
	case m.unfinished >= relentless && trusted:
		t.pollers++
	case m.served == 0 || m.served == 1 && now.Sub(m.servedAt) < watchWithin:
	case watching && m.served < relentless:
		t.watchers++
	default:
		t.pollers++
	}
	if m.id.port != 0 {
		seen := t.addresses[m.id.client]
		t.addresses[m.id.client] = true
		if seen && (!m.repeats() || now.Sub(m.demand.updated) > quietTime) {
			return
		}
	}
	t.clients++
	if m.repeats() {
		t.repeaters++
	}
	if m.asks > 1 {
		t.insisters++
	}
}

// A judgement is one look at all crowds.
type judgement struct {
	now      time.Time
	strained bool
	// everything is the demand of all requests and events, tracked or not, and usual what that was
	// before the strain.
	everything, usual float64

	storms []Storm
	// tracked is the demand of all crowds.
	tracked float64
	// light says that a storm is of light requests.
	light bool
}

// judge decides which fleets are storms.
func (c *crowd) judge(j *judgement, watching func(*member) bool) {
	tallies := map[fleet]*tally{}
	for _, m := range c.members {
		f := c.fleetOf(m)
		// Strangers who hang up before they are forbidden must not make a storm for others to join.
		trusted := f.tier == oneWorkload || m.served > 0 || m.timedOut
		if !trusted && c.kind != loads && c.kind != reviews {
			continue
		}
		if tallies[f] == nil {
			tallies[f] = &tally{addresses: map[exchange.Client]bool{}}
		}
		tallies[f].count(m, j.now, c.thresholds.QuietTime, watching(m), trusted)
	}
	c.pool(tallies, j.now)

	wasCostly, wasStorm := c.costly, c.storms
	c.costly, c.storms, c.insistent = map[fleet]time.Time{}, map[fleet]bool{}, map[fleet]bool{}
	for f, t := range tallies {
		j.tracked += t.demand
		if j.now.Sub(t.lastAsk) > c.thresholds.QuietTime || !wasStorm[f] && t.clients < c.thresholds.Clients {
			continue
		}
		severity := c.severity(f, t, j, wasStorm[f])
		goesOn := wasStorm[f] && severity >= 0.5
		if !goesOn && severity < 1 {
			continue
		}
		since, ok := wasCostly[f]
		if !ok {
			since = j.now
		}
		c.costly[f] = since
		if goesOn || c.repeats(f, t, t.lastAsk.Sub(since)) {
			c.storms[f], c.insistent[f] = true, t.insisters >= c.thresholds.Clients
			j.light = j.light || c.kind == lightRequests
			j.storms = append(j.storms, Storm{Workload: f.name, Shape: c.shape, Clients: t.clients, Demand: t.demand, tier: f.tier, reviews: c.kind == reviews})
		}
	}
}

// severity is a fleet's demand as a multiple of what makes a storm.
func (c *crowd) severity(f fleet, t *tally, j *judgement, named bool) float64 {
	outright := t.demand / c.thresholds.Demand.Seconds()
	var straining float64
	// Pacing, or the mirror, ends the strain but not the storm.
	if f.tier != others && t.own > 0 && (named || j.strained && j.everything-j.usual >= t.own/2) {
		straining = min(outright/strainedDemand, t.own/j.everything/strainedShare)
	}
	switch c.kind {
	case reviews:
		return t.demand / c.thresholds.ReviewDemand.Seconds()
	case loads, heavyRequests:
		return max(outright, straining)
	default:
		return straining
	}
}

// repeats reports whether a costly fleet keeps coming back.
func (c *crowd) repeats(f fleet, t *tally, sustained time.Duration) bool {
	comesBack := t.repeaters >= c.thresholds.Clients || f.tier != others && sustained >= sustainedLoads
	switch c.kind {
	case reviews:
		return sustained >= sustainedReviews && (f.tier != others || t.repeaters >= c.thresholds.Clients)
	case loads:
		return comesBack && t.pollers >= min(fewPollers, c.thresholds.Clients) && t.pollers > t.watchers
	default:
		return comesBack && sustained >= sustainedOthers
	}
}
