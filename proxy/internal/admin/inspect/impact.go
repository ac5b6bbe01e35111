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
	impact := &policyv1.Impact{Observing: i.Gate.Observing}
	workloads, counted := map[string]*policyv1.Hit{}, map[exchange.Client]bool{}
	for _, seen := range i.Usage.Sightings() {
		if !hits(seen.Sender) {
			continue
		}
		hit := workloads[seen.Client.Workload]
		if hit == nil {
			level, _ := i.Levels.OfCaller(seen.Caller)
			hit = &policyv1.Hit{Workload: text(seen.Client.Workload), Level: level.String()}
			workloads[seen.Client.Workload] = hit
		}
		if !counted[seen.Client] {
			counted[seen.Client] = true
			hit.Clients++
		}
		hit.Watches += uint32(seen.Watches)
		impact.Watches += uint32(seen.Watches)
	}
	impact.Workloads, impact.Clients = uint32(len(workloads)), uint32(len(counted))
	impact.Hits = slices.SortedFunc(maps.Values(workloads), func(a, b *policyv1.Hit) int {
		return cmp.Or(cmp.Compare(b.Clients, a.Clients), cmp.Compare(a.Workload, b.Workload))
	})[:min(len(workloads), maxHits)]
	return impact
}
