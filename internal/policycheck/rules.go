package policycheck

import (
	"encoding/json"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"seawall.dev/seawall/policy"
)

const (
	maxAnswers = 1024
	// maxEffort bounds the comparing of rules with each other, in bytes of rules
	// asked. It comes to a second or two.
	maxEffort = 1 << 28
)

// A ruleSet is a policy's rules, ready to be asked together or one by one.
type ruleSet struct {
	each    []*rule
	matcher *policy.Matcher
	// bare leaves out the exceptions.
	bare         *policy.Matcher
	answers      map[string][]*rule
	size, effort int
}

type rule struct {
	*policy.Rule
	position, size int
	exceptions     sets.Set[string]
	// Unlike fits, matches leaves out the exceptions.
	fits, matches func(policy.Request) bool
}

// refuses reports whether no request that fits the rule gets through.
func (r *rule) refuses() bool { return r.Deny != nil || r.Limit != nil && size(r.Limit) == 0 }

func compile(rules []policy.Rule) *ruleSet {
	set, bare := &ruleSet{answers: map[string][]*rule{}}, slices.Clone(rules)
	for i := range rules {
		bare[i].Except = nil
		r := &rule{Rule: &rules[i], position: i, exceptions: sets.New[string](), fits: fitsAny(rules[i : i+1]), matches: fitsAny(bare[i : i+1])}
		for _, except := range r.Except {
			r.exceptions.Insert(keyOf(except))
		}
		r.size = len(keyOf(rules[i]))
		set.each, set.size = append(set.each, r), set.size+r.size
	}
	set.matcher, set.bare = matcherOf(rules), matcherOf(bare)
	return set
}

// spendEffort counts rules of that size towards maxEffort, and reports whether any is left.
func (s *ruleSet) spendEffort(size int) bool {
	s.effort = min(s.effort+size, maxEffort)
	return s.effort < maxEffort
}

func matcherOf(rules []policy.Rule) *policy.Matcher {
	matcher, err := policy.NewMatcher(&policy.Policy{APIVersion: policy.APIVersion, Kind: policy.Kind, Rules: rules})
	if err != nil {
		panic(err) // they come from a valid policy
	}
	return matcher
}

func fitsAny(rules []policy.Rule) func(policy.Request) bool {
	matcher := sync.OnceValue(func() *policy.Matcher { return matcherOf(rules) })
	return func(request policy.Request) bool {
		var room [1]int
		return len(matcher().AppendMatches(room[:0], &request)) > 0
	}
}

// fitter returns whether a request fits a part of a valid rule.
func fitter(match policy.Match) func(policy.Request) bool {
	return fitsAny([]policy.Rule{{Name: "part", Match: &match, Deny: new(policy.Deny)}})
}

// fitting returns the rules that fit a request, in order.
func (s *ruleSet) fitting(request policy.Request) (rules []*rule) {
	for _, position := range s.matcher.AppendMatches(nil, &request) {
		rules = append(rules, s.each[position])
	}
	return rules
}

// enforced is fitting, without the rules that only observe. The slice is read only.
// Each of thousands of rules may ask about the same request, so answers are kept.
func (s *ruleSet) enforced(request policy.Request) []*rule {
	key := keyOf(request)
	rules, known := s.answers[key]
	if !known {
		if len(s.answers) == maxAnswers {
			clear(s.answers)
		}
		rules = slices.DeleteFunc(s.fitting(request), func(r *rule) bool { return r.Observe })
		s.answers[key] = rules
	}
	return rules
}

func keyOf[T policy.Request | policy.Match | policy.Rule](value T) string {
	key, _ := json.Marshal(value) // none holds anything that can fail
	return string(key)
}
