package policycheck

import (
	"fmt"
	"net/netip"
	"slices"

	"seawall.dev/seawall/policy"
)

// contradiction says why no request can fit a rule, if that is so.
func (r *rule) contradiction() string {
	m := r.Match
	loads := allowsVerb(m, "list", "watch")
	switch {
	case m.Scope == "cluster" && m.Namespaces != nil:
		return "a request of scope cluster names no namespace; remove scope or namespaces"
	case m.Scope != "" && m.Scope != "object" && !loads && !allowsVerb(m, "delete", "deletecollection"):
		return "its verbs always have scope object; remove scope"
	case m.Scope == "node" && !fitter(policy.Match{Resources: m.Resources})(policy.Request{Resource: "pods"}):
		return "only pods have scope node; use fieldSelectorKeys"
	case m.Force != nil && *m.Force && !allowsVerb(m, "delete", "deletecollection", "create"):
		return "only a delete or an eviction is forced; remove force"
	}
	examples, complete := examplesOf(m)
	for i := range r.Except {
		// A selector that narrows nothing fits a match, but no exception.
		except := &r.Except[i]
		if complete && except.FieldSelectorKeys == nil && except.LabelSelectorKeys == nil && covers(except, fitter(*except), m, examples) {
			return fmt.Sprintf("except[%d] spares all that it matches", i)
		}
	}
	return ""
}

func allowsVerb(m *policy.Match, verbs ...string) bool {
	return m.Verbs == nil || namesVerb(m, verbs...)
}

func namesVerb(m *policy.Match, verbs ...string) bool {
	return slices.ContainsFunc(m.Verbs, func(verb string) bool { return verb == anything || slices.Contains(verbs, verb) })
}

func covers(wide *policy.Match, fits func(policy.Request) bool, narrow *policy.Match, examples []policy.Request) bool {
	for _, example := range examples {
		if !fits(example) {
			return false
		}
	}
	for _, cidr := range narrow.SourceCIDRs {
		inner := netip.MustParsePrefix(cidr)
		if wide.SourceCIDRs != nil && !slices.ContainsFunc(wide.SourceCIDRs, func(cidr string) bool {
			outer := netip.MustParsePrefix(cidr)
			return outer.Bits() <= inner.Bits() && outer.Contains(inner.Addr())
		}) {
			return false
		}
	}
	return true
}

// shadows names the rules that always act in r's place.
func (s *ruleSet) shadows(r *rule) (problems []string) {
	examples, complete := examplesOf(r.Match)
	if !complete {
		return nil
	}
	overlapping := s.bare.AppendMatches(nil, &examples[0])
	winner := func(beats func(*rule) bool) *rule {
		for _, position := range overlapping {
			other := s.each[position]
			matches := func(example policy.Request) bool { return s.spendEffort(other.size) && other.matches(example) }
			if other != r && !other.Observe && beats(other) &&
				r.exceptions.IsSuperset(other.exceptions) && covers(other.Match, matches, r.Match, examples) {
				return other
			}
		}
		return nil
	}
	// Every deny comes before any other action, wherever it stands.
	if by := winner(func(other *rule) bool { return other.Deny != nil && (r.Deny == nil || other.position < r.position) }); by != nil {
		if r.Limit != nil && r.Limit.Spenders != nil {
			return nil
		}
		return []string{fmt.Sprintf("can never act: it is shadowed by rule %q, which denies all that it matches; remove one, or add an except to that one", by.Name)}
	}
	for _, action := range []struct {
		name string
		of   func(*rule) string
	}{{"level", func(r *rule) string { return r.Level }}, {"route", func(r *rule) string { return r.Route }}} {
		if action.of(r) == "" {
			continue
		}
		if by := winner(func(other *rule) bool { return action.of(other) != "" && other.position < r.position }); by != nil {
			problems = append(problems, fmt.Sprintf("can never set a %s: it is shadowed by the earlier rule %q; move it before that one", action.name, by.Name))
		}
	}
	return problems
}
