// Package rules applies a policy's rules to requests.
package rules

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/status"
)

// A Set is one version of a policy, ready to apply.
type Set struct {
	rules   []policy.Rule
	matcher *policy.Matcher
}

// Load makes a Set from a policy's text.
func Load(text []byte) (*Set, error) {
	p, err := policy.Decode(text)
	if err != nil {
		return nil, err
	}
	matcher, err := policy.NewMatcher(p)
	return &Set{rules: p.Rules, matcher: matcher}, err
}

// An Enforcer is the stage that denies, limits and sets levels.
type Enforcer struct {
	current func() *Set
	budgets *budgets
	actions *prometheus.CounterVec
}

// New returns a stage that applies whichever set is current.
func New(current func() *Set, registry prometheus.Registerer) *Enforcer {
	return &Enforcer{current: current, budgets: newBudgets(), actions: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "seawall_policy_actions_total",
		Help: "Requests that a rule denied, limited or gave a level, or would have if it were not only observed.",
	}, []string{"rule", "action", "mode"})}
}

// Wrap puts the stage before next.
func (e *Enforcer) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.Level == exchange.BreakGlass {
			next(w, req)
			return
		}
		set := e.current()
		seen, dryRun := describe(req)
		var room [16]int
		matches := set.matcher.AppendMatches(room[:0], &seen)
		if refusal := e.deny(req, set, matches); refusal != nil {
			refusal.Write(w, req)
			return
		}
		charges, refusal := e.limit(req, set, matches, &seen)
		if refusal != nil {
			refusal.Write(w, req)
			return
		}
		e.setLevel(req, set, matches)
		if shared := charges.shared(); len(shared) > 0 {
			serveShared(w, req, next, shared, dryRun)
			return
		}
		next(w, req)
	}
}

// acts counts an action, and reports whether to take it.
func (e *Enforcer) acts(req *exchange.Request, rule *policy.Rule, action exchange.Reason) bool {
	mode := "enforce"
	if rule.Observe || req.Observing {
		mode, req.Spared = "observe", append(req.Spared, "rule-"+action)
	}
	e.actions.WithLabelValues(rule.Name, string(action), mode).Inc()
	return mode == "enforce"
}

func (e *Enforcer) deny(req *exchange.Request, set *Set, matches []int) *status.Refusal {
	for _, position := range matches {
		if rule := &set.rules[position]; rule.Deny != nil && e.acts(req, rule, "deny") {
			return &status.Refusal{Code: http.StatusForbidden, Reason: "rule-deny",
				Message: strings.TrimSpace(fmt.Sprintf("seawall: rule %q denies this request. %s", rule.Name, rule.Deny.Message))}
		}
	}
	return nil
}

// limit charges every matching limit, or none.
func (e *Enforcer) limit(req *exchange.Request, set *Set, matches []int, seen *policy.Request) (paid charges, _ *status.Refusal) {
	for _, position := range matches {
		rule := &set.rules[position]
		if rule.Limit == nil {
			continue
		}
		charge, wait := e.budgets.spend(rule, req.Client, seen.Cost)
		if wait == 0 {
			paid = append(paid, charge)
		} else if e.acts(req, rule, "limit") {
			paid.refund()
			refusal := status.TooManyRequests("rule-limit", fmt.Sprintf("seawall: rule %q allows %s, and that is used up.", rule.Name, allowance(rule.Limit)))
			refusal.RetryAfter = wait
			return nil, refusal
		}
	}
	return paid, nil
}

func (e *Enforcer) setLevel(req *exchange.Request, set *Set, matches []int) {
	for _, position := range matches {
		if rule := &set.rules[position]; rule.Level != "" && e.acts(req, rule, "level") {
			req.Level = levelNamed(rule.Level)
			return
		}
	}
}

func levelNamed(name string) exchange.Level {
	for level := exchange.Heartbeats; level < exchange.Lowest; level++ {
		if level.String() == name {
			return level
		}
	}
	return exchange.Lowest
}
