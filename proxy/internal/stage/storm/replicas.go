package storm

import (
	"cmp"
	"slices"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// maxTallies bounds what a replica tells the others, largest first.
const maxTallies = 128

// A Tally is one replica's part of a fleet of clients.
type Tally struct {
	Shape exchange.Shape
	Tier  uint8
	Name  string
	// Size counts all who could be judged in the fleet, and the rest those who are.
	Size                                  int
	Clients, Repeaters, Watchers, Pollers int           `json:",omitzero"`
	Demand                                float64       `json:",omitzero"`
	Idle                                  time.Duration `json:",omitzero"`
}

// Exchange takes the other replicas' tallies, which count towards every judgement
// until the next call, and returns this one's.
func (g *Guard) Exchange(others []Tally) []Tally {
	g.mu.Lock()
	defer g.mu.Unlock()
	var own []Tally
	for _, c := range g.crowds {
		own, c.elsewhere = append(own, c.tallied...), nil
	}
	for _, t := range others {
		if c := g.crowds[t.Shape]; c != nil {
			if c.elsewhere == nil {
				c.elsewhere = map[fleet]Tally{}
			}
			f := fleet{tier(t.Tier), t.Name}
			if sum, ok := c.elsewhere[f]; ok {
				t = t.plus(sum)
			}
			c.elsewhere[f] = t
		}
	}
	slices.SortFunc(own, func(a, b Tally) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(b.Demand, a.Demand)) })
	return own[:min(len(own), maxTallies)]
}

func (t Tally) plus(other Tally) Tally {
	if t.Clients == 0 || other.Clients > 0 && other.Idle < t.Idle {
		t.Idle = other.Idle
	}
	t.Size += other.Size
	t.Clients += other.Clients
	t.Repeaters += other.Repeaters
	t.Watchers += other.Watchers
	t.Pollers += other.Pollers
	t.Demand += other.Demand
	return t
}

// pool notes this replica's tallies for the others, and adds theirs.
func (c *crowd) pool(tallies map[fleet]*tally, now time.Time) {
	c.tallied = c.tallied[:0]
	for f, size := range c.sizes {
		own := Tally{Shape: c.shape, Tier: uint8(f.tier), Name: f.name, Size: size}
		t := tallies[f]
		if t != nil {
			own.Clients, own.Repeaters, own.Watchers, own.Pollers = t.clients, t.repeaters, t.watchers, t.pollers
			own.Demand, own.Idle = t.demand, now.Sub(t.lastAsk)
			sum := own.plus(c.elsewhere[f])
			t.clients, t.repeaters, t.watchers, t.pollers = sum.Clients, sum.Repeaters, sum.Watchers, sum.Pollers
			t.demand, t.lastAsk = sum.Demand, now.Add(-sum.Idle)
		}
		if t != nil || size > 1 {
			c.tallied = append(c.tallied, own)
		}
	}
}
