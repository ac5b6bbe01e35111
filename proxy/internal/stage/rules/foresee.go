package rules

import (
	"slices"
	"strings"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/policyinput"
)

// CreatingMatters reports whether other rules would act on req if it created its object.
func (e *Enforcer) CreatingMatters(req *exchange.Request) bool {
	set := e.current()
	if len(set.rules) == 0 {
		return false
	}
	seen, _ := policyinput.Of(req)
	acting := func(creates bool) []int {
		seen.Creates = creates
		return slices.DeleteFunc(set.matcher.AppendMatches(nil, &seen), func(position int) bool { return set.rules[position].Observe })
	}
	return !slices.Equal(acting(false), acting(true))
}

// Place gives req its level and group and spends nothing, or counts and returns a refusal.
func (e *Enforcer) Place(req *exchange.Request) *status.Refusal {
	explanation := new(exchange.Explanation)
	req.Explanation = explanation
	refusal := e.Check(req)
	req.Explanation = nil
	if refusal != nil {
		req.Rule = explanation.RefusingRule
		e.actions.WithLabelValues(explanation.RefusingRule, strings.TrimPrefix(string(refusal.Reason), "rule-"), "enforce").Inc()
	}
	return refusal
}
