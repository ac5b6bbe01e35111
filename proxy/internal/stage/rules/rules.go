// Package rules applies a policy's rules to requests.
package rules

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/policyinput"
)

// An Enforcer is the stage that denies, limits, sets levels and routes.
type Enforcer struct {
	current func() *Set
	budgets *budgets
	actions *prometheus.CounterVec
}

// New returns a stage that applies whichever set is current.
func New(current func() *Set, maxClients int, registry prometheus.Registerer) *Enforcer {
	return &Enforcer{current: current, budgets: newBudgets(maxClients), actions: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "seawall_policy_actions_total",
		Help: "Requests that a rule denied, limited, gave a level or routed, or would have if it were not only observed.",
	}, []string{"rule", "action", "mode"})}
}

// Wrap puts the stage before next.
func (e *Enforcer) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		switch shared, dryRun, refusal := e.apply(req); {
		case refusal != nil:
			refusal.Write(w, req)
		case len(shared) > 0:
			serveShared(w, req, next, shared, dryRun)
		default:
			next(w, req)
		}
	}
}

// apply is apart from Wrap so that a watch does not keep its large frame.
func (e *Enforcer) apply(req *exchange.Request) (shared charges, dryRun bool, _ *status.Refusal) {
	set := e.current()
	if req.Level == exchange.BreakGlass || len(set.rules) == 0 {
		set.place(req, nil, e.acts)
		return nil, false, nil
	}
	seen, dryRun := policyinput.Of(req)
	var room [16]int
	matches := set.matcher.AppendMatches(room[:0], &seen)
	if refusal := e.deny(req, set, matches); refusal != nil {
		return nil, false, refusal
	}
	paid, refusal := e.limit(req, set, matches, &seen)
	if refusal != nil {
		return nil, false, refusal
	}
	set.place(req, matches, e.acts)
	return paid.shared(), dryRun, nil
}

// acts counts an action, and reports whether to take it.
func (e *Enforcer) acts(req *exchange.Request, rule *policy.Rule, action exchange.Reason) bool {
	enforced := e.count(rule, action, req.Observing)
	if !enforced {
		req.Spared = append(req.Spared, "rule-"+action)
	}
	return enforced
}

func (e *Enforcer) count(rule *policy.Rule, action exchange.Reason, observing bool) (enforced bool) {
	mode := "enforce"
	if rule.Observe || observing {
		mode = "observe"
	}
	e.actions.WithLabelValues(rule.Name, string(action), mode).Inc()
	return mode == "enforce"
}

func (e *Enforcer) deny(req *exchange.Request, set *Set, matches []int) *status.Refusal {
	for _, position := range matches {
		if rule := &set.rules[position]; rule.Deny != nil && e.acts(req, rule, "deny") {
			return denial(rule)
		}
	}
	return nil
}

func denial(rule *policy.Rule) *status.Refusal {
	return &status.Refusal{Code: http.StatusForbidden, Reason: "rule-deny",
		Message: strings.TrimSpace(fmt.Sprintf("seawall: rule %q denies this request. %s", rule.Name, rule.Deny.Message))}
}

func usedUp(rule *policy.Rule, wait time.Duration) *status.Refusal {
	refusal := status.TooManyRequests("rule-limit", fmt.Sprintf("seawall: rule %q allows %s, and that is used up.", rule.Name, allowance(rule.Limit)))
	refusal.RetryAfter = min(max(wait, time.Second), longestWait)
	return refusal
}

// limit charges every matching limit, or none.
func (e *Enforcer) limit(req *exchange.Request, set *Set, matches []int, seen *policy.Request) (paid charges, _ *status.Refusal) {
	for _, position := range matches {
		rule := &set.rules[position]
		if rule.Limit == nil {
			continue
		}
		key := budgetOf(rule, req.Client)
		charge, wait := e.budgets.spend(rule, key, key.price(seen.Cost))
		if wait == 0 {
			paid = append(paid, charge)
		} else if e.acts(req, rule, "limit") {
			paid.refund()
			return nil, usedUp(rule, wait)
		}
	}
	return paid, nil
}
