package storm

import (
	"regexp"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/replica"
)

// clientLifetime is the longest period at which a repeated load is recognised.
const clientLifetime = 10 * time.Minute

// A kind is the way in which clients cost the apiserver. Replicas tell it each other by number.
type kind uint8

const (
	// loads are only the heavy ones.
	loads kind = iota
	heavyRequests
	lightRequests
	events
	reviews
)

// kindOf keeps a fleet's reads of small objects out of its storm of large ones.
func kindOf(req *exchange.Request, cost time.Duration) kind {
	switch {
	case cost < exchange.HeavyCost:
		return lightRequests
	case req.Load != nil:
		return loads
	default:
		return heavyRequests
	}
}

type tier uint8

const (
	oneWorkload tier = iota
	oneFamily
	others
)

// A fleet is the clients that are judged, and take turns, together.
type fleet struct {
	tier tier
	name string
}

var numbered = regexp.MustCompile(`[A-Za-z]*[0-9][A-Za-z0-9]*`)

func familyOf(workload string) string { return numbered.ReplaceAllString(workload, "*") }

// Clients behind one address and user can be told apart only by connection.
type clientID struct {
	client exchange.Client
	port   uint16
	// workload is who is blamed: the client's own, or a review's subject.
	workload string
}

func idOf(req *exchange.Request) clientID {
	id := clientID{client: req.Client, workload: req.Client.Workload}
	if req.Client.ByAddress {
		id.port = req.Source.Port()
	}
	return id
}

// A client is one's history with one shape.
type client struct {
	id     clientID
	fleets [others + 1]fleet
	demand demand
	// asks includes refused ones, and open counts those in progress.
	asks, open int
	namespace  string
	// authorized says that the apiserver has worked for it.
	authorized bool

	// These are only for loads.
	price    *exchange.Price
	served   int
	servedAt time.Time
	// unanswered counts those since then that still wait, were given up or timed out.
	unanswered int
	streaming  bool // its replay went on as a watch
}

func newClient(id clientID, level exchange.Level, namespace string) *client {
	// Strangers are alike only if they ask for the same thing.
	strangers := "various " + level.String()
	if namespace = exchange.Clip(namespace); namespace != "" {
		strangers += " reading " + namespace
	}
	return &client{id: id, namespace: namespace, fleets: [...]fleet{{oneWorkload, id.workload}, {oneFamily, familyOf(id.workload)}, {others, strangers}}}
}

func (c *client) deliver(streaming bool, rank exchange.Rank, now time.Time) {
	if rank != exchange.Continuation {
		c.served++
	}
	c.servedAt, c.streaming, c.authorized, c.unanswered = now, streaming, true, 0
}

// forgettable also drops one that the apiserver forbade, or whose load was only assumed to be heavy.
func (c *client) forgettable(now time.Time, quietTime time.Duration) bool {
	idle := now.Sub(c.demand.updated)
	if c.price == nil || !c.authorized && c.open == 0 {
		return c.asks <= 0 || idle > quietTime
	}
	return c.asks <= 0 || idle > clientLifetime || !c.price.Heavy()
}

type activityKey struct {
	kind  kind
	shape exchange.Shape
}

// An activity is the clients that lately asked for one shape.
type activity struct {
	activityKey
	clients map[clientID]*client
	sizes   map[fleet]int
	costly  map[fleet]time.Time // since when its demand has been a storm's
	// verdicts has those that loads may hold, and those of storms.
	verdicts map[fleet]*exchange.Verdict
	// tallied is for the other replicas, and elsewhere is from them.
	tallied   []replica.Tally
	elsewhere map[fleet]replica.Tally
}

func (a *activity) fleetOf(c *client, needed int) fleet {
	for _, f := range c.fleets {
		if a.sizes[f]+a.elsewhere[f].Size >= needed {
			return f
		}
	}
	return c.fleets[oneWorkload]
}

func (a *activity) verdictOn(f fleet) *exchange.Verdict {
	if a.verdicts[f] == nil {
		a.verdicts[f] = new(exchange.Verdict)
	}
	return a.verdicts[f]
}

func (a *activity) isStorm(f fleet) bool { return a.verdicts[f] != nil && a.verdicts[f].Storm.Load() }

func (a *activity) includes(f fleet, c *client) bool { return a.isStorm(f) && c.belongsTo(f) }

// belongsTo keeps a client out of a storm for asking once what others ask. The looser the fleet,
// the more it takes.
func (c *client) belongsTo(f fleet) bool { return c.asks > int(f.tier) }

// track returns nils for a client that there is no room for. No workload gets more than a quarter
// of the room. Those that go unjudged still need seats.
func (g *Guard) track(key activityKey, id clientID, level exchange.Level, namespace string) (*activity, *client) {
	a := g.activities[key]
	switch {
	case a != nil && a.clients[id] != nil:
		c := a.clients[id]
		if alone := (fleet{others, id.workload}); c.namespace != namespace && c.fleets[others] != alone {
			// What it asks of one namespace must not count against the readers of another.
			addTo(a.sizes, c.fleets[others], -1)
			addTo(a.sizes, alone, 1)
			c.fleets[others] = alone
		}
		return a, c
	case g.tracked >= g.config.MaxClients || g.byWorkload[id.client.Workload] >= g.config.MaxClients/4:
		return nil, nil
	case a == nil:
		key.shape = key.shape.Clone()
		a = &activity{activityKey: key, clients: map[clientID]*client{}, sizes: map[fleet]int{}, verdicts: map[fleet]*exchange.Verdict{}}
		g.activities[key] = a
	}
	c := newClient(id, level, namespace)
	a.clients[id] = c
	g.countClient(a, c, 1)
	return a, c
}

func (g *Guard) forget(a *activity, c *client) {
	if delete(a.clients, c.id); len(a.clients) == 0 {
		delete(g.activities, a.activityKey)
	}
	g.countClient(a, c, -1)
}

func (g *Guard) countClient(a *activity, c *client, change int) {
	g.tracked += change
	addTo(g.byWorkload, c.id.client.Workload, change)
	for _, f := range c.fleets {
		addTo(a.sizes, f, change)
	}
}

func addTo[K comparable](counts map[K]int, key K, change int) {
	if counts[key] += change; counts[key] == 0 {
		delete(counts, key)
	}
}
