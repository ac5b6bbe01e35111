package storm

import (
	"cmp"
	"slices"
	"time"

	"seawall.dev/seawall/proxy/internal/replica"
)

// maxTallies bounds what a replica tells the others, largest first. Loads and reviews have
// that many, and so have the rest.
const maxTallies = 128

// Exchange takes the other replicas' tallies, which count towards every judgement
// until the next call, and returns this one's.
func (g *Guard) Exchange(others []replica.Tally) []replica.Tally {
	g.mu.Lock()
	defer g.mu.Unlock()
	own := map[*room][]replica.Tally{}
	for _, c := range g.crowds {
		r := g.roomFor(c.kind)
		own[r], c.elsewhere = append(own[r], c.tallied...), nil
	}
	for _, t := range others {
		if c := g.crowds[keyOf(t)]; c != nil {
			if c.elsewhere == nil {
				c.elsewhere = map[fleet]replica.Tally{}
			}
			f := fleet{tier(t.Tier), t.Name}
			if sum, ok := c.elsewhere[f]; ok {
				t = t.Plus(sum)
			}
			c.elsewhere[f] = t
		}
	}
	return slices.Concat(largest(own[&g.loadRoom]), largest(own[&g.otherRoom]))
}

func largest(tallies []replica.Tally) []replica.Tally {
	slices.SortFunc(tallies, func(a, b replica.Tally) int {
		return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(b.Demand, a.Demand))
	})
	return tallies[:min(len(tallies), maxTallies)]
}

// pool notes this replica's tallies for the others, and adds theirs.
func (c *crowd) pool(tallies map[fleet]*tally, now time.Time) {
	c.tallied = c.tallied[:0]
	for f, size := range c.sizes {
		own := replica.Tally{Shape: c.shape, Kind: c.kind.told(), Tier: uint8(f.tier), Name: f.name, Size: size}
		t := tallies[f]
		if t != nil {
			own.Clients, own.Repeaters, own.Watchers, own.Pollers = t.clients, t.repeaters, t.watchers, t.pollers
			own.Demand, own.Idle = t.demand, now.Sub(t.lastAsk)
			sum := own.Plus(c.elsewhere[f])
			t.clients, t.repeaters, t.watchers, t.pollers = sum.Clients, sum.Repeaters, sum.Watchers, sum.Pollers
			t.demand, t.lastAsk = sum.Demand, now.Add(-sum.Idle)
		}
		if t != nil || size > 1 {
			c.tallied = append(c.tallied, own)
		}
	}
}

func (k kind) told() uint8 {
	if k == reviews {
		return uint8(loads)
	}
	return uint8(k)
}

func keyOf(t replica.Tally) crowdKey {
	if kind(t.Kind) == loads && t.Shape.Verb == reviewVerb {
		return crowdKey{reviews, t.Shape}
	}
	return crowdKey{kind(t.Kind), t.Shape}
}
