package storm

import (
	"math"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// memberLifetime is the longest period at which a repeat is recognised.
	memberLifetime = 10 * time.Minute
	// These are the time constants of the averages of demand. Loads come more rarely.
	longMemory, shortMemory = 10 * time.Second, 3 * time.Second
	// watchWithin is how soon after its load an informer watches.
	watchWithin = 2 * time.Second
	// A client that has watched for settleTime may load afresh, as after a 410.
	settleTime = 30 * time.Second
	// A load that fails after slowFailure was worked on, and not just turned away.
	slowFailure = time.Second
)

// Clients behind one address and user can be told apart only by connection.
type memberID struct {
	client exchange.Client
	port   uint16
	// workload is who is blamed: the client's own, or a review's subject.
	workload string
}

// A member is one client's history with one shape.
type member struct {
	id     memberID
	fleets [tiers]fleet
	cost   func() time.Duration // nil but for loads
	demand demand

	asks     int // refused ones included
	served   int
	servedAt time.Time
	// unfinished counts its loads that an apiserver has, or failed to finish, since it was last served.
	unfinished int
	timedOut   bool // one of those failed slowly, so it had been authorized
	held       bool // it has waited for longer than one that is refused and asks again
	streaming  bool // its replay went on as a watch
	forbidden  bool
	joined     bool // its crowd counts it, as it does all but those of a rehearsal
}

func newMember(id memberID, level exchange.Level, namespace string, k kind) *member {
	// Strangers are alike only if they ask for the same thing.
	strangers := "various " + level.String()
	if namespace != "" {
		strangers += " reading " + exchange.Clip(namespace)
	}
	memory := shortMemory
	if k == loads || k == reviews {
		memory = longMemory
	}
	return &member{id: id, demand: demand{memory: memory}, fleets: [tiers]fleet{
		{oneWorkload, id.workload},
		{oneFamily, familyOf(id.workload)},
		{others, strangers},
	}}
}

// askLoad counts a load, and returns its rank.
func (m *member) askLoad(claimed exchange.Rank, watching bool, now time.Time) exchange.Rank {
	// Anyone can write a continue token, so it counts only soon after a page.
	if claimed == exchange.Continuation && now.Sub(m.servedAt) <= settleTime {
		return exchange.Continuation
	}
	m.ask(watching, now)
	if m.served > 0 {
		return exchange.Repeat
	}
	return exchange.FirstLoad
}

func (m *member) ask(watching bool, now time.Time) {
	if watching && now.Sub(m.servedAt) > settleTime {
		m.asks, m.served, m.held = 0, 0, false
	}
	m.asks++
	m.streaming = false
}

func (m *member) repeats() bool { return m.asks > 1 || m.held }

func (m *member) serve(streaming, continuation bool, now time.Time) {
	if !continuation {
		m.served++
	}
	m.servedAt, m.streaming, m.forbidden, m.unfinished = now, streaming, false, 0
}

// forgettable also drops a member that the apiserver forbade, or whose load was
// only assumed to be heavy.
func (m *member) forgettable(now time.Time, quietTime time.Duration) bool {
	idle := now.Sub(m.demand.updated)
	if m.cost == nil {
		return idle > quietTime
	}
	return m.forbidden || idle > memberLifetime || m.cost() < exchange.HeavyCost
}

// A demand is a moving average of the upstream seconds asked for per second.
type demand struct {
	memory  time.Duration
	rate    float64
	updated time.Time
}

func (d *demand) add(cost time.Duration, now time.Time) {
	d.rate, d.updated = max(0, d.at(now)+float64(cost)/float64(d.memory)), now
}

func (d *demand) at(now time.Time) float64 {
	return d.rate * math.Exp(-float64(now.Sub(d.updated))/float64(d.memory))
}
