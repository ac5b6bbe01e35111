package storm

import (
	"cmp"
	"slices"

	"seawall.dev/seawall/proxy/internal/replica"
)

// maxTallies bounds what a replica tells the others, costliest first.
const maxTallies = 256

// Exchange takes the other replicas' tallies, which count towards every judgement
// until the next call, and returns this one's.
func (g *Guard) Exchange(others []replica.Tally) (own []replica.Tally) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, a := range g.activities {
		own, a.elsewhere = append(own, a.tallied...), map[fleet]replica.Tally{}
	}
	for _, t := range others {
		if a, f := g.activities[activityKey{kind(t.Kind), t.Shape}], (fleet{tier(t.Tier), t.Name}); a != nil {
			a.elsewhere[f] = t.Plus(a.elsewhere[f])
		}
	}
	slices.SortFunc(own, func(a, b replica.Tally) int {
		return cmp.Or(cmp.Compare(b.Demand, a.Demand), cmp.Compare(b.Size, a.Size))
	})
	return own[:min(len(own), maxTallies)]
}

// addReplicas notes this replica's tallies for the others, and adds theirs.
func (a *activity) addReplicas(tallies map[fleet]replica.Tally) {
	a.tallied = a.tallied[:0]
	for f, size := range a.sizes {
		own, judged := tallies[f]
		own.Shape, own.Kind, own.Tier, own.Name, own.Size = a.shape, uint8(a.kind), uint8(f.tier), f.name, size
		if judged {
			tallies[f] = own.Plus(a.elsewhere[f])
		}
		if judged || size > 1 {
			a.tallied = append(a.tallied, own)
		}
	}
}
