package rules

import (
	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/policyinput"
)

// A Set is one revision of a policy, ready to apply. It is read only.
type Set struct {
	Policy   *policy.Policy
	Revision uint64
	// Assigned has the users whom the policy gives a level.
	Assigned map[string]exchange.Level
	// Shares is indexed by level.
	Shares []int

	rules     []policy.Rule
	matcher   *policy.Matcher
	groups    map[string]bool
	routes    [exchange.Levels]string
	spendable map[string]spendable
}

type spendable struct {
	rule     *policy.Rule
	spenders *policy.Matcher
}

// NewSet ignores routes that name none of groups.
func NewSet(p *policy.Policy, revision uint64, groups []string) (*Set, error) {
	matcher, err := policy.NewMatcher(p)
	if err != nil {
		return nil, err
	}
	s := &Set{
		Policy: p, Revision: revision, Assigned: policyinput.AssignedLevels(p), Shares: exchange.Shares(),
		rules: p.Rules, matcher: matcher, groups: map[string]bool{}, spendable: map[string]spendable{},
	}
	for i := range p.Rules {
		if rule := &p.Rules[i]; rule.Limit != nil && rule.Limit.Spenders != nil {
			spenders, err := policy.NewListMatcher([]policy.Match{rule.Limit.Spenders.Match()})
			if err != nil {
				return nil, err
			}
			s.spendable[rule.Name] = spendable{rule, spenders}
		}
	}
	for _, group := range groups {
		s.groups[group] = true
	}
	for _, given := range p.Levels {
		level := exchange.LevelNamed(given.Name)
		if given.Share != nil {
			s.Shares[level] = *given.Share
		}
		if s.groups[given.Route] {
			s.routes[level] = given.Route
		}
	}
	return s, nil
}
