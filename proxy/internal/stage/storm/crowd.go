package storm

import (
	"regexp"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/replica"
)

// Thresholds say what counts as a storm.
type Thresholds struct {
	// Clients make a fleet, and as many repeating make it a storm.
	Clients int
	// A storm asks for this much upstream time per second, and ends below half of
	// it, or after QuietTime without a request.
	Demand, ReviewDemand time.Duration
	QuietTime            time.Duration
}

// Defaults hold until a policy says otherwise.
var Defaults = Thresholds{Clients: 10, Demand: 500 * time.Millisecond, ReviewDemand: 250 * time.Millisecond, QuietTime: 30 * time.Second}

const (
	// fewPollers is how many served clients must be seen not to watch.
	fewPollers = 3
	// A client served this often in a row is polling, even if it also watches.
	relentless = 3
	// A fleet whose clients each come once is a storm if it keeps coming.
	sustainedLoads   = 30 * time.Second
	sustainedReviews = 3 * time.Second

	reviewVerb = "create"
)

type tier uint8

const (
	oneWorkload tier = iota
	oneFamily
	others

	tiers = iota
)

// A fleet is the clients that are judged, and take turns, together.
type fleet struct {
	tier tier
	name string
}

var numbered = regexp.MustCompile(`[A-Za-z]*[0-9][A-Za-z0-9]*`)

// A crowd is everyone who lately asked for one shape.
type crowd struct {
	shape      exchange.Shape
	thresholds *Thresholds
	members    map[memberID]*member
	sizes      map[fleet]int
	costly     map[fleet]time.Time // since when its demand has been a storm's
	// tallied is for the other replicas, and elsewhere is from them.
	tallied   []replica.Tally
	elsewhere map[fleet]replica.Tally
	storms    map[fleet]bool
}

func newCrowd(shape exchange.Shape, thresholds *Thresholds) *crowd {
	return &crowd{shape: shape, thresholds: thresholds, members: map[memberID]*member{}, sizes: map[fleet]int{}}
}

func (c *crowd) add(id memberID, level exchange.Level, namespace string) *member {
	m := newMember(id, level, namespace)
	m.joined = true
	c.members[id] = m
	for _, f := range m.fleets {
		c.sizes[f]++
	}
	return m
}

func (c *crowd) remove(m *member) {
	delete(c.members, m.id)
	for _, f := range m.fleets {
		c.sizes[f]--
		if c.sizes[f] == 0 {
			delete(c.sizes, f)
		}
	}
}

func (c *crowd) fleetOf(m *member) fleet {
	needed := c.thresholds.Clients
	if !m.joined {
		needed--
	}
	for _, f := range m.fleets {
		if c.sizes[f]+c.elsewhere[f].Size >= needed {
			return f
		}
	}
	return m.fleets[oneWorkload]
}

// includes reports whether m is part of a storm: by its workload's repeats or
// its own, and never for asking once what others ask. The looser the fleet, the
// more it takes.
func (c *crowd) includes(f fleet, m *member) bool {
	return c.storms[f] && m.asks > [tiers]int{oneWorkload: 0, oneFamily: 1, others: 2}[f.tier]
}

// A tally sums up a fleet.
type tally struct {
	demand  float64
	lastAsk time.Time
	// A user at one address counts once, but for its connections that repeat.
	addresses          map[exchange.Client]bool
	clients, repeaters int
	watchers, pollers  int
}

func (t *tally) count(m *member, now time.Time, quietTime time.Duration, watching bool) {
	t.demand += m.demand.at(now)
	if m.demand.updated.After(t.lastAsk) {
		t.lastAsk = m.demand.updated
	}
	switch {
	case m.served == 0 || m.served == 1 && now.Sub(m.servedAt) < watchWithin:
	case watching && m.served < relentless:
		t.watchers++
	default:
		t.pollers++
	}
	if m.id.port != 0 {
		seen := t.addresses[m.id.client]
		t.addresses[m.id.client] = true
		if seen && (m.asks < 2 || now.Sub(m.demand.updated) > quietTime) {
			return
		}
	}
	t.clients++
	if m.asks > 1 {
		t.repeaters++
	}
}

// judge decides which fleets are storms, and returns the whole crowd's demand.
func (c *crowd) judge(now time.Time, watching func(*member) bool) (storms []Storm, demand float64) {
	tallies := map[fleet]*tally{}
	for _, m := range c.members {
		demand += m.demand.at(now)
		f := c.fleetOf(m)
		if tallies[f] == nil {
			tallies[f] = &tally{addresses: map[exchange.Client]bool{}}
		}
		tallies[f].count(m, now, c.thresholds.QuietTime, watching(m))
	}

	c.pool(tallies, now)
	for f := range tallies {
		demand += c.elsewhere[f].Demand
	}

	wasCostly, wasStorm := c.costly, c.storms
	c.costly, c.storms = map[fleet]time.Time{}, map[fleet]bool{}
	threshold := c.thresholds.Demand.Seconds()
	if c.shape.Verb == reviewVerb {
		threshold = c.thresholds.ReviewDemand.Seconds()
	}
	for f, t := range tallies {
		goesOn := wasStorm[f] && t.demand >= threshold/2
		if now.Sub(t.lastAsk) > c.thresholds.QuietTime || !goesOn && (t.clients < c.thresholds.Clients || t.demand < threshold) {
			continue
		}
		since, ok := wasCostly[f]
		if !ok {
			since = now
		}
		c.costly[f] = since
		if goesOn || c.repeats(f, t, t.lastAsk.Sub(since)) {
			c.storms[f] = true
			storms = append(storms, Storm{Workload: f.name, Shape: c.shape, Clients: t.clients, Demand: t.demand})
		}
	}
	return storms, demand
}

// repeats reports whether a costly fleet keeps coming back.
func (c *crowd) repeats(f fleet, t *tally, sustained time.Duration) bool {
	if c.shape.Verb == reviewVerb {
		return sustained >= sustainedReviews && (f.tier != others || t.repeaters >= c.thresholds.Clients)
	}
	polls := t.pollers >= min(fewPollers, c.thresholds.Clients) && t.pollers > t.watchers
	return polls && (t.repeaters >= c.thresholds.Clients || f.tier != others && sustained >= sustainedLoads)
}
