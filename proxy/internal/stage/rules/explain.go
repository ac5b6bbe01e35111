package rules

import (
	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/exchange"
)

func (s *Set) describe(matches []int) (described []exchange.RuleMatch) {
	for _, position := range matches {
		rule := &s.rules[position]
		described = append(described, exchange.RuleMatch{Name: rule.Name, Actions: actionsOf(rule), Observe: rule.Observe})
	}
	return described
}

// actionsOf says in words what a rule does.
func actionsOf(rule *policy.Rule) (actions []string) {
	if rule.Deny != nil {
		actions = append(actions, "deny")
	}
	if rule.Limit != nil {
		actions = append(actions, "limit to "+allowance(rule.Limit))
	}
	if rule.Level != "" {
		actions = append(actions, "level "+rule.Level)
	}
	if rule.Route != "" {
		actions = append(actions, "route to "+rule.Route)
	}
	return actions
}
