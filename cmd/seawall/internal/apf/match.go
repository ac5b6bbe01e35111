package apf

import (
	"slices"
	"strings"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"

	"seawall.dev/seawall/policy"
)

// matchesOf returns one for each resource rule and each rule of paths.
func matchesOf(rules flowcontrolv1.PolicyRulesWithSubjects, lose func(string)) (matches []policy.Match) {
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
		everywhere := slices.Contains(rule.Namespaces, flowcontrolv1.NamespaceEvery)
		switch {
		case everywhere && rule.ClusterScope:
		case everywhere:
			lose("leaving out what has no namespace. Its rules take that too.")
		case len(rule.Namespaces) == 0:
			lose("leaving out what has a namespace. Its rules take only LISTs and watches of the whole cluster.")
			match.Scope = "cluster"
		case rule.ClusterScope:
			lose("what has no namespace, beside named namespaces. Its rules take only those namespaces.")
			fallthrough
		default:
			match.Namespaces = rule.Namespaces
		}
		if match.APIGroups == nil && match.Resources == nil {
			match.APIGroups = []string{"*"} // or it would take paths too
		}
		matches = append(matches, match)
	}
	for _, rule := range rules.NonResourceRules {
		match := callers
		match.Verbs, match.NonResourcePaths = unlessAll(rule.Verbs), rule.NonResourceURLs
		matches = append(matches, match)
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
