// Package rules applies a policy's rules to requests.
package rules

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/policyinput"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

// Config sets up an Enforcer.
type Config struct {
	// Current returns the set in force.
	Current    func() *Set
	MaxClients int
	Now        exchange.Clock
}

// An Enforcer is the stage that denies, limits, sets levels and routes.
type Enforcer struct {
	current func() *Set
	budgets *budgets
	unpaid  *fairqueue.Pool
	actions *prometheus.CounterVec
}

// New returns a stage whose budgets are full.
func New(config Config, registry prometheus.Registerer) *Enforcer {
	return &Enforcer{
		current: config.Current, budgets: newBudgets(config.MaxClients, config.Now), unpaid: newUnpaidTurns(),
		actions: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "seawall_policy_actions_total",
			Help: "Requests that a rule met with an action (deny, limit, level or route), in mode enforce or observe.",
		}, []string{"rule", "action", "mode"}),
	}
}

// Check applies the rules that match.
func (e *Enforcer) Check(req *exchange.Request) *status.Refusal {
	set := e.setFor(req)
	if len(set.rules) == 0 {
		e.place(req, set, nil)
		return nil
	}
	seen, dryRun := policyinput.Of(req)
	var room [16]int
	matches := set.matcher.AppendMatches(room[:0], &seen)
	refusal := e.deny(req, set, matches)
	if refusal == nil {
		refusal = e.limit(req, set, matches, seen.Cost, dryRun)
	}
	if req.Explanation != nil {
		req.Explanation.Rules = set.describe(matches)
	} else if refusal != nil {
		req.Level = max(req.Level, req.CallerLevel) // a workload's lease must not raise the alarm for heartbeats
		return refusal
	}
	e.place(req, set, matches)
	return refusal
}

func (e *Enforcer) setFor(req *exchange.Request) *Set {
	current := e.current()
	if req.Explanation == nil || req.Explanation.Candidate == nil {
		return current
	}
	candidate, err := NewSet(req.Explanation.Candidate, current.Revision, slices.Collect(maps.Keys(current.groups)))
	if err != nil {
		panic(err) // a candidate is valid
	}
	return candidate
}

// RouteExempt gives break-glass, which no check sees, its level's route.
func (e *Enforcer) RouteExempt(req *exchange.Request) {
	if req.Exempt() {
		e.place(req, e.setFor(req), nil)
	}
}

// place gives req the first level and the first route among the matches, or else its
// level's route.
func (e *Enforcer) place(req *exchange.Request, set *Set, matches []int) {
	if req.Explanation != nil {
		req.Explanation.Revision = set.Revision
	}
	leveled, routed := false, false
	for _, position := range matches {
		rule := &set.rules[position]
		if !leveled && rule.Level != "" && e.acts(req, rule, "level") {
			req.Level, leveled = exchange.LevelNamed(rule.Level), true
			if req.Explanation != nil {
				req.Explanation.LevelReason = fmt.Sprintf("rule %q sets it", rule.Name)
			}
		}
		if !routed && set.groups[rule.Route] && e.acts(req, rule, "route") {
			req.Group, routed = rule.Route, true
		}
	}
	// The caller's own level counts too, so that being demoted takes nobody to an
	// apiserver that it was kept from.
	if route := cmp.Or(set.routes[req.Level], set.routes[req.CallerLevel]); route != "" && !routed && req.Assist("level-route") {
		req.Group = route
	}
}

// acts counts an action, and reports whether to take it.
func (e *Enforcer) acts(req *exchange.Request, rule *policy.Rule, action exchange.Reason) bool {
	if req.Explanation != nil {
		if !rule.Observe && (action == "deny" || action == "limit") {
			req.Explanation.RefusingRule = rule.Name
		}
		return !rule.Observe
	}
	enforced := e.count(rule, action, req.Gate)
	measure, refuses := "rule-"+action, action == "deny" || action == "limit"
	if refuses && rule.Observe {
		req.ObservedRule = cmp.Or(req.ObservedRule, exchange.Result{Ending: exchange.WouldRefuse, Reason: measure, Rule: rule.Name})
		return false
	}
	if refuses && (enforced || req.Rule == "") {
		req.Rule = rule.Name
	}
	if !enforced {
		req.Spared = append(req.Spared, measure)
	}
	return enforced
}

func (e *Enforcer) count(rule *policy.Rule, action exchange.Reason, gate exchange.Gate) (enforced bool) {
	mode := "enforce"
	if rule.Observe || gate.Observing {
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

// limit charges every matching limit, or none. What is owed to shared budgets is
// left in the request, for the Collector.
func (e *Enforcer) limit(req *exchange.Request, set *Set, matches []int, cost time.Duration, dryRun bool) *status.Refusal {
	var paid charges
	var owed []exchange.Debit
	for _, position := range matches {
		rule := &set.rules[position]
		if rule.Limit == nil {
			continue
		}
		key := budgetOf(rule, req.Client)
		due := amountDue{rule, key, key.price(req, cost)}
		var wait time.Duration
		switch {
		case key.ByBytes && due.amount == 0:
		case req.Explanation != nil, key.shared() && dryRun:
			wait = e.budgets.shortfall(due)
		case key.shared() && req.Enforced() && !rule.Observe:
			wait, owed = e.budgets.shortfall(due), append(owed, exchange.Debit{Rule: rule, Amount: due.amount})
		default:
			wait = paid.add(e.budgets.spend(due))
		}
		if wait > 0 && e.acts(req, rule, "limit") {
			paid.refund()
			return usedUp(rule, wait)
		}
	}
	paid.settle(req, false)
	req.Owed = owed
	return nil
}
