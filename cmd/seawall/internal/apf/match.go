package apf

import (
	"slices"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"

	"seawall.dev/seawall/policy"
)

// A selection is the requests that fit Match and none of except.
type selection struct {
	policy.Match
	except []policy.Match
}

// matchesOf returns what its resource rules and its rules of paths select.
func matchesOf(rules flowcontrolv1.PolicyRulesWithSubjects, lose func(string)) (matches []selection) {
	callers, found := callersOf(rules.Subjects, lose)
	if !found {
		return nil
	}
	for _, rule := range rules.ResourceRules {
		match := callers
		match.Verbs, match.APIGroups, match.Resources = unlessAll(rule.Verbs), unlessAll(rule.APIGroups), unlessAll(rule.Resources)
		if slices.ContainsFunc(slices.Concat(rule.APIGroups, rule.Resources, rule.Namespaces), isPattern) {
			lose("a resource rule with a * within a name, which a rule would read as any text.")
			continue
		}
		if match.APIGroups == nil && match.Resources == nil {
			match.APIGroups = []string{"*"} // or it would take paths too
		}
		if rule.ClusterScope && slices.Contains(rule.Namespaces, flowcontrolv1.NamespaceEvery) {
			matches = append(matches, selection{Match: match})
			continue
		}
		if rule.ClusterScope {
			matches = append(matches, selection{match, []policy.Match{{Namespaces: []string{"*"}}}})
		}
		if match.Namespaces = rule.Namespaces; len(rule.Namespaces) > 0 {
			matches = append(matches, selection{Match: match})
		}
	}
	for _, rule := range rules.NonResourceRules {
		match := callers
		match.Verbs, match.NonResourcePaths = unlessAll(rule.Verbs), rule.NonResourceURLs
		matches = append(matches, selection{Match: match})
	}
	return matches
}

func isPattern(name string) bool { return name != "*" && strings.Contains(name, "*") }

func unlessAll(values []string) []string {
	if slices.Contains(values, "*") {
		return nil
	}
	return append([]string{}, values...) // an empty list fits nothing, and is refused
}

func callersOf(subjects []flowcontrolv1.Subject, lose func(string)) (callers policy.Match, found bool) {
	for _, subject := range subjects {
		var list *[]string
		var name string
		switch {
		case subject.User != nil:
			list, name = &callers.Users, subject.User.Name
		case subject.Group != nil:
			list, name = &callers.Groups, subject.Group.Name
		case subject.ServiceAccount != nil:
			list, name = &callers.ServiceAccounts, subject.ServiceAccount.Namespace+"/"+subject.ServiceAccount.Name
		default:
			continue
		}
		literal := name
		if subject.ServiceAccount != nil {
			literal = strings.TrimSuffix(name, "/*")
		}
		if isPattern(literal) {
			lose("the name " + name + ", whose * a rule would read as any text.")
			continue
		}
		*list, found = append(*list, name), true
	}
	return callers, found
}
