package policy

import (
	"math/bits"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A Matcher finds the rules that fit a request. It is safe for concurrent use.
//
// Indexes on a few fields rule out most rules in a handful of lookups, and only
// the rest are checked in full.
type Matcher struct {
	rules []compiledRule
	// A caller may be named in either, so these two indexes are united.
	users, groups                            index
	verbs, resources, namespaces, userAgents index
	sources                                  sourceIndex
}

type compiledRule struct {
	match  condition
	except []condition
}

// NewMatcher validates p, which must not change afterwards.
func NewMatcher(p *Policy) (*Matcher, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	return compile(p.Rules, (*Rule).raises), nil
}

// NewListMatcher is NewMatcher for bare matches, which must not change afterwards.
// They fit a request as a rule's exceptions do.
func NewListMatcher(matches []Match) (*Matcher, error) {
	var found problems
	if len(matches) > maxRules {
		found.add(field.TooMany(field.NewPath("matches"), len(matches), maxRules))
	}
	rules := make([]Rule, len(matches))
	for i := range matches {
		found.match(nil, &matches[i])
		rules[i].Match = &matches[i]
	}
	if err := joinProblems(found.ErrorList); err != nil {
		return nil, err
	}
	return compile(rules, func(*Rule) bool { return true }), nil
}

// raises reports whether the rule's only action is to set a level above workloads.
func (r *Rule) raises() bool {
	return r.Limit == nil && r.Route == "" && r.Level != "" && r.Level != "workloads" && r.Level != "lowest"
}

func compile(rules []Rule, favours func(*Rule) bool) *Matcher {
	m := new(Matcher)
	for i, rule := range rules {
		if rule.Match == nil { // in no index, so it fits nothing
			m.rules = append(m.rules, compiledRule{})
			continue
		}
		compiled := compiledRule{match: newCondition(rule.Match, favours(&rule))}
		for j := range rule.Except {
			compiled.except = append(compiled.except, newCondition(&rule.Except[j], !favours(&rule)))
		}
		m.rules = append(m.rules, compiled)

		c := &compiled.match
		if c.Users == nil && c.Groups == nil && c.accounts == nil {
			m.users.add(i, orAny(nil))
		}
		m.users.add(i, c.Users)
		m.groups.add(i, c.Groups)
		for _, account := range c.accounts {
			m.users.add(i, []string{serviceAccountPrefix + account.first + ":" + account.second})
		}
		m.verbs.add(i, orAny(c.Verbs))
		m.resources.add(i, orAny(firsts(c.resources)))
		m.namespaces.add(i, orAny(c.Namespaces))
		m.userAgents.add(i, orAny(c.UserAgents))
		m.sources.add(i, c.sources)
	}
	return m
}

func firsts(pairs []pair) (names []string) {
	for _, p := range pairs {
		names = append(names, p.first)
	}
	return names
}

func orAny(patterns []string) []string {
	if patterns == nil {
		return []string{"*"}
	}
	return patterns
}

// AppendMatches appends the positions of the rules that fit r, in order.
func (m *Matcher) AppendMatches(positions []int, r *Request) []int {
	var callers, verbs, resources, namespaces, userAgents, sources ruleSet
	m.users.collect(&callers, r.User)
	m.groups.collect(&callers, r.Groups...)
	m.userAgents.collect(&userAgents, r.UserAgent)
	m.sources.collect(&sources, r.Source)
	m.verbs.collect(&verbs, r.Verb, r.impliedVerb())
	if r.Creates {
		m.verbs.collect(&verbs, "create")
	}
	m.resources.collect(&resources, r.Resource)
	m.namespaces.collect(&namespaces, r.Namespace)
	for word := range callers {
		for left := callers[word] & verbs[word] & resources[word] & namespaces[word] & userAgents[word] & sources[word]; left != 0; left &= left - 1 {
			if position := 64*word + bits.TrailingZeros64(left); m.rules[position].fits(r) {
				positions = append(positions, position)
			}
		}
	}
	return positions
}

// fits checks a request that also creates under both verbs, as RBAC does. A rule that
// restricts needs either to match, and one that favours the caller needs both.
func (c *compiledRule) fits(r *Request) bool {
	own := c.fitsByVerb(r)
	if !r.Creates || own != c.match.favours {
		return own
	}
	creating := *r
	creating.Verb = "create"
	return c.fitsByVerb(&creating)
}

func (c *compiledRule) fitsByVerb(r *Request) bool {
	return c.match.fits(r) && !slices.ContainsFunc(c.except, func(except condition) bool { return except.fits(r) })
}
