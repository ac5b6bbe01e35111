package inspect

import (
	"iter"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"

	"seawall.dev/seawall/internal/policycheck"
	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/policyinput"
	"seawall.dev/seawall/proxy/internal/stage/identity"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

const maxPreviewedRules = 100

// Vet implements service.Previewer.
func (i *Inspector) Vet(current, candidate *policy.Policy) *policyv1.Preview {
	cluster := policycheck.Cluster{
		ControlPlaneUsers: sets.List(i.Levels.ControlPlaneUsers), BreakGlassUsers: sets.List(i.Levels.BreakGlassUsers),
		Discovery: i.APIs.Discovered(), Nodes: i.nodes(), Recent: i.controlPlaneRequests(i.levelsUnder(candidate)),
	}
	return cluster.Vet(current, candidate)
}

// nodes goes by traffic too, since the apiserver may be down.
func (i *Inspector) nodes() int {
	seen := sets.New[string]()
	for clientUse := range i.Usage.Requests() {
		if clientUse.Caller.IsNode() {
			seen.Insert(clientUse.Client.Name)
		}
	}
	return max(seen.Len(), int(i.APIs.Size(schema.GroupResource{Resource: "nodes"}).Objects))
}

func (i *Inspector) controlPlaneRequests(levels *identity.Levels) iter.Seq[policy.Request] {
	return func(yield func(policy.Request) bool) {
		for seen, requests := range i.Usage.Requests() {
			if level, _ := levels.OfCaller(seen.Caller); level != exchange.ControlPlane {
				continue
			}
			for _, r := range requests {
				if !yield(r) {
					return
				}
			}
		}
	}
}

func (i *Inspector) levelsUnder(p *policy.Policy) *identity.Levels {
	assigned := policyinput.AssignedLevels(p)
	return &identity.Levels{
		BreakGlassUsers: i.Levels.BreakGlassUsers, ControlPlaneUsers: i.Levels.ControlPlaneUsers,
		Assigned: func() map[string]exchange.Level { return assigned },
	}
}

type changedRule struct {
	policy.Rule
	change policyv1.RuleChange
}

// RuleImpacts implements service.Previewer.
func (i *Inspector) RuleImpacts(current, candidate *policy.Policy) (impacts []*policyv1.RuleImpact, changed uint32) {
	all := changedRules(current.Rules, candidate.Rules)
	var rules []policy.Rule
	for _, rule := range all[:min(len(all), maxPreviewedRules)] {
		rules = append(rules, rule.Rule)
	}
	matcher, err := policy.NewMatcher(&policy.Policy{APIVersion: policy.APIVersion, Kind: policy.Kind, Rules: rules})
	if err != nil {
		panic(err) // they come from valid policies
	}
	levels := i.levelsUnder(candidate)
	// One tally at a time, since each may hold every client.
	fits, t := i.fits(matcher, levels), newTally()
	for position, rule := range rules {
		t.reset()
		for _, found := range fits {
			if found.rules[position] {
				t.add(found.ClientUse, levels)
			}
		}
		impacts = append(impacts, &policyv1.RuleImpact{Rule: rule.Name, Change: all[position].change, Impact: t.impact(i.Gate())})
	}
	return impacts, uint32(len(all))
}

// A fit says which rules, by position, fit a request of a clientUse.
type fit struct {
	usage.ClientUse
	rules [maxPreviewedRules]bool
}

func (i *Inspector) fits(matcher *policy.Matcher, levels *identity.Levels) (fits []*fit) {
	var positions []int
	for seen, requests := range i.Usage.Requests() {
		positions = positions[:0]
		for _, r := range requests {
			r.Level = levelOf(levels, seen.Caller, &r).String()
			positions = matcher.AppendMatches(positions, &r)
		}
		if seen.Exempt() || len(positions) == 0 {
			continue
		}
		found := &fit{ClientUse: seen}
		for _, position := range positions {
			found.rules[position] = true
		}
		fits = append(fits, found)
	}
	return fits
}

func levelOf(levels *identity.Levels, caller *exchange.Caller, r *policy.Request) exchange.Level {
	level, _ := levels.Of(&exchange.Request{
		Identity: exchange.Identity{Caller: caller},
		Question: exchange.Question{Info: &request.RequestInfo{Verb: r.Verb, APIGroup: r.APIGroup, Resource: r.Resource, Subresource: r.Subresource}},
	})
	return level
}

// changedRules returns those of after that differ, and then those that are gone.
func changedRules(before, after []policy.Rule) (changed []changedRule) {
	old, kept := map[string]int{}, sets.New[string]()
	for position, rule := range before {
		old[rule.Name] = position
	}
	furthest := -1
	for _, rule := range after {
		kept.Insert(rule.Name)
		position, existed := old[rule.Name]
		switch {
		case !existed:
			changed = append(changed, changedRule{rule, policyv1.RuleChange_RULE_CHANGE_ADDED})
			continue
		case !reflect.DeepEqual(rule, before[position]):
			changed = append(changed, changedRule{rule, policyv1.RuleChange_RULE_CHANGE_EDITED})
		case position < furthest:
			changed = append(changed, changedRule{rule, policyv1.RuleChange_RULE_CHANGE_MOVED})
		}
		furthest = max(furthest, position)
	}
	for _, rule := range before {
		if !kept.Has(rule.Name) {
			changed = append(changed, changedRule{rule, policyv1.RuleChange_RULE_CHANGE_REMOVED})
		}
	}
	return changed
}
