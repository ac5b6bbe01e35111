package inspect

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"seawall.dev/seawall/internal/policycheck"
	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestEachChangedRuleShowsWhomItFits(t *testing.T) {
	i := newInspector(t, store.State{})
	for _, caller := range []*exchange.Caller{stagetest.Pod("telemetry", "agent", "a"), stagetest.Pod("telemetry", "agent", "b"), stagetest.User("on-call")} {
		for _, line := range []string{"GET /api/v1/namespaces/x/pods", "GET /api/v1/namespaces/y/pods", "GET /version"} {
			stagetest.Serve(i.Chain.Handler(), stagetest.Request(caller, line))
		}
	}
	deny := func(name string, match policy.Match) policy.Rule {
		return policy.Rule{Name: name, Match: &match, Deny: new(policy.Deny)}
	}
	all := policy.Match{}
	current := &policy.Policy{Rules: []policy.Rule{deny("moved", all), deny("same", all), deny("edited", all), deny("removed", all)}}
	candidate := &policy.Policy{Levels: []policy.Level{{Name: "people", Users: []string{agent}}}, Rules: []policy.Rule{
		deny("same", all), deny("moved", all), deny("edited", policy.Match{Namespaces: []string{"z"}}),
		deny("added", policy.Match{Namespaces: []string{"x"}, Levels: []string{"people"}}),
	}}
	impacts, changed := i.RuleImpacts(current, candidate)
	var got []string
	for _, rule := range impacts {
		got = append(got, fmt.Sprint(rule.GetRule(), " ", rule.GetChange(), " ", rule.GetImpact().GetClients()))
	}
	want := []string{"moved RULE_CHANGE_MOVED 2", "edited RULE_CHANGE_EDITED 0", "added RULE_CHANGE_ADDED 2", "removed RULE_CHANGE_REMOVED 2"}
	if !slices.Equal(got, want) || changed != 4 {
		t.Errorf("got %q of %d, want %q", got, changed, want)
	}
}

func TestTheGuardKnowsTheDefaultShares(t *testing.T) {
	for level := exchange.Heartbeats; level <= exchange.Lowest; level++ {
		if got, want := policycheck.DefaultShares[level.String()], exchange.Shares()[level]; got != want {
			t.Errorf("%v has the share %d, not %d", level, want, got)
		}
	}
}

func TestMoreRulesTakeAPreviewNoMoreMemory(t *testing.T) {
	const clients = 1000
	i := newInspector(t, store.State{})
	for pod := range clients {
		stagetest.Serve(i.Chain.Handler(), stagetest.Request(stagetest.Pod("telemetry", "agent", fmt.Sprint(pod)), "GET /api/v1/pods"))
	}
	allocatedFor := func(rules int) uint64 {
		candidate := new(policy.Policy)
		for rule := range rules {
			candidate.Rules = append(candidate.Rules, policy.Rule{Name: fmt.Sprint("r", rule), Match: new(policy.Match), Deny: new(policy.Deny)})
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		impacts, _ := i.RuleImpacts(new(policy.Policy), candidate)
		runtime.ReadMemStats(&after)
		if got := impacts[rules-1].GetImpact().GetClients(); got != clients {
			t.Errorf("the last of %d rules hits %d clients", rules, got)
		}
		return after.TotalAlloc - before.TotalAlloc
	}
	if one, most := allocatedFor(1), allocatedFor(maxPreviewedRules); most > 4*one {
		t.Errorf("one rule took %d bytes, and %d took %d", one, maxPreviewedRules, most)
	}
}
