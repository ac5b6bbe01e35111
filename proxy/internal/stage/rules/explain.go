package rules

import (
	"cmp"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/policyinput"
)

// An Explanation is what the rules would do to a request.
type Explanation struct {
	Revision uint64
	Matches  []*policy.Rule
	Refusal  *status.Refusal
	// LevelRule is the rule that set the level, if any.
	LevelRule *policy.Rule
}

// Explain sets the level and group of req, but spends and counts nothing.
func (e *Enforcer) Explain(req *exchange.Request) Explanation {
	set := e.current()
	x := Explanation{Revision: set.Revision}
	var matches []int
	if seen, _ := policyinput.Of(req); req.Level != exchange.BreakGlass {
		matches = set.matcher.AppendMatches(nil, &seen)
	}
	var denied, limited *status.Refusal
	for _, position := range matches {
		rule := &set.rules[position]
		x.Matches = append(x.Matches, rule)
		switch {
		case rule.Observe:
		case rule.Deny != nil:
			denied = cmp.Or(denied, denial(rule))
		case rule.Limit != nil:
			if key := budgetOf(rule, req.Client); !e.budgets.affords(key, key.price(req.Cost())) {
				limited = cmp.Or(limited, usedUp(rule, 0))
			}
		}
	}
	x.Refusal = cmp.Or(denied, limited)
	x.LevelRule = set.place(req, matches, func(_ *exchange.Request, rule *policy.Rule, _ exchange.Reason) bool { return !rule.Observe })
	return x
}

// Actions says in words what a rule does.
func Actions(rule *policy.Rule) (actions []string) {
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
