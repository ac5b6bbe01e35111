package inspect

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/policyinput"
	"seawall.dev/seawall/proxy/internal/stage/blocks"
	"seawall.dev/seawall/proxy/internal/stage/identity"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

const maxHits = 50

// BlockImpact implements service.Proxy.
func (i *Inspector) BlockImpact(target store.Target) (_ *policyv1.Impact, needsForce bool) {
	matcher, err := policy.NewListMatcher([]policy.Match{target.Match()})
	if err != nil {
		panic(err) // the store made the target
	}
	hits := func(sender exchange.Sender) bool {
		seen := policyinput.OfSender(sender)
		hit := !sender.Exempt() && len(matcher.AppendMatches(nil, &seen)) > 0
		needsForce = needsForce || hit && blocks.Protected(sender)
		return hit
	}
	// These count even if they have not been seen, as after a restart.
	if target.Kind != store.UserAgent {
		for _, caller := range i.Levels.ControlPlane() {
			hits(exchange.Sender{Caller: caller, Level: exchange.ControlPlane})
		}
		hits(exchange.Sender{Caller: exchange.Named(nodeNamedBy(target), user.NodesGroup), Level: exchange.ControlPlane})
	}
	impact := i.impact(hits)
	return impact, needsForce
}

// nodeNamedBy returns the node's user that a target is likeliest to fit.
func nodeNamedBy(target store.Target) string {
	return exchange.NodeUserPrefix + strings.TrimPrefix(target.Name, exchange.NodeUserPrefix)
}

// LockdownImpact implements service.Proxy.
func (i *Inspector) LockdownImpact() *policyv1.Impact { return i.impact(i.Blocks.LocksOut) }

func (i *Inspector) impact(hits func(exchange.Sender) bool) *policyv1.Impact {
	t := newTally()
	for _, seen := range i.Usage.ClientUses() {
		if hits(seen.Sender) {
			t.add(seen, i.Levels)
		}
	}
	return t.impact(exchange.Gate{}) // blocks and the lockdown hold in every mode
}

// A tally sums clientUses by workload, and counts each client once.
type tally struct {
	workloads map[string]*policyv1.Hit
	counted   map[exchange.Client]bool
	watches   uint32
}

func newTally() *tally {
	return &tally{workloads: map[string]*policyv1.Hit{}, counted: map[exchange.Client]bool{}}
}

func (t *tally) reset() {
	clear(t.workloads)
	clear(t.counted)
	t.watches = 0
}

func (t *tally) add(seen usage.ClientUse, levels *identity.Levels) {
	hit := t.workloads[seen.Client.Workload]
	if hit == nil {
		level, _ := levels.OfCaller(seen.Caller)
		hit = &policyv1.Hit{Workload: exchange.Text(seen.Client.Workload), Level: level.String()}
		t.workloads[seen.Client.Workload] = hit
	}
	if !t.counted[seen.Client] {
		t.counted[seen.Client] = true
		hit.Clients++
	}
	hit.Watches += uint32(seen.Watches)
	t.watches += uint32(seen.Watches)
}

func (t *tally) impact(gate exchange.Gate) *policyv1.Impact {
	hits := slices.SortedFunc(maps.Values(t.workloads), func(a, b *policyv1.Hit) int {
		return cmp.Or(cmp.Compare(b.Clients, a.Clients), cmp.Compare(a.Workload, b.Workload))
	})
	return &policyv1.Impact{
		Hits: slices.Clone(hits[:min(len(hits), maxHits)]), // or it would keep the rest alive

		Workloads: uint32(len(hits)), Clients: uint32(len(t.counted)), Watches: t.watches, Observing: gate.Observing,
	}
}
