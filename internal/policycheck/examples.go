package policycheck

import (
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy"
)

const (
	// anything stands for every possible value: only a pattern with a * of its own matches it.
	anything    = "*"
	maxExamples = 256
)

type choice func(*policy.Request)

// examplesOf returns a request that fits m, and then one more for each other value
// that a field may have. Patterns stand for themselves. A match is a product of its
// fields, so another that fits all of these fits all that m does, networks aside.
func examplesOf(m *policy.Match) (examples []policy.Request, complete bool) {
	fields := [][]choice{
		callerChoices(m), targetChoices(m),
		choices(m.Levels, func(r *policy.Request, level string) { r.Level = level }, workloads, people, lowest, controlPlane, heartbeats),
		choices(m.UserAgents, func(r *policy.Request, agent string) { r.UserAgent = agent }, anything),
		choices(m.SourceCIDRs, func(r *policy.Request, cidr string) { r.Source = netip.MustParsePrefix(cidr).Addr() }),
		choices(m.Verbs, func(r *policy.Request, verb string) { r.Verb = verb }, anything),
		choices(m.APIGroups, func(r *policy.Request, group string) { r.APIGroup = group }, anything),
		choices(m.Namespaces, func(r *policy.Request, namespace string) { r.Namespace = namespace }),
		choices(m.Names, func(r *policy.Request, name string) { r.Name = name }),
		choices(m.FieldSelectorKeys, func(r *policy.Request, key string) { r.FieldSelectorKeys = []string{key} }),
		choices(m.LabelSelectorKeys, func(r *policy.Request, key string) { r.LabelSelectorKeys = []string{key} }),
		choices(listOf(m.Storm), func(r *policy.Request, storm bool) { r.Storm = storm }, false, true),
		choices(listOf(m.Force), func(r *policy.Request, force bool) { r.Force = force }, false, true),
	}
	fields = slices.DeleteFunc(fields, func(field []choice) bool { return len(field) == 0 })
	first := policy.Request{Scope: m.Scope, Cost: m.MinCost.Value()}
	for _, field := range fields {
		field[0](&first)
	}
	examples = append(examples, first)
	for _, field := range fields {
		for _, choose := range field[1:] {
			if len(examples) == maxExamples {
				return examples, false
			}
			examples = append(examples, first)
			choose(&examples[len(examples)-1])
		}
	}
	return examples, true
}

func choices[T string | bool](given []T, set func(*policy.Request, T), otherwise ...T) (all []choice) {
	if given == nil {
		given = otherwise
	}
	for _, value := range given {
		all = append(all, func(r *policy.Request) { set(r, value) })
	}
	return all
}

func listOf(given *bool) []bool {
	if given == nil {
		return nil
	}
	return []bool{*given}
}

func callerChoices(m *policy.Match) []choice {
	named := func(r *policy.Request, name string) { r.User, r.Groups = name, groupsOf(name) }
	if m.Users == nil && m.Groups == nil && m.ServiceAccounts == nil {
		return choices(nil, named, anything)
	}
	return slices.Concat(
		choices(m.Users, named),
		choices(m.Groups, func(r *policy.Request, group string) { r.User, r.Groups = anything, []string{group} }),
		choices(m.ServiceAccounts, func(r *policy.Request, account string) {
			named(r, serviceaccount.ServiceAccountUsernamePrefix+strings.Replace(account, "/", ":", 1))
		}),
	)
}

// groupsOf returns the groups that a user has by its name.
func groupsOf(name string) []string {
	account, isAccount := strings.CutPrefix(name, serviceaccount.ServiceAccountUsernamePrefix)
	namespace, _, _ := strings.Cut(account, ":")
	switch {
	case isAccount:
		return append(serviceaccount.MakeGroupNames(namespace), user.AllAuthenticated)
	case strings.HasPrefix(name, nodePrefix):
		return []string{user.NodesGroup, user.AllAuthenticated}
	case strings.HasPrefix(name, bootstrapPrefix):
		return []string{bootstrappers, bootstrappers + ":kubeadm:default-node-token", user.AllAuthenticated}
	case name == user.Anonymous || strings.Contains(name, anything):
		return nil
	default:
		return []string{user.AllAuthenticated}
	}
}

func targetChoices(m *policy.Match) []choice {
	path := func(r *policy.Request, path string) { r.Path = path }
	if m.NonResourcePaths != nil {
		return choices(m.NonResourcePaths, path)
	}
	targets := choices(m.Resources, func(r *policy.Request, resource string) {
		r.Resource, r.Subresource, _ = strings.Cut(resource, "/")
		if resource == anything {
			r.Subresource = anything
		}
	}, anything)
	if m.APIGroups == nil && m.Resources == nil && m.Namespaces == nil && m.Names == nil && m.Scope == "" {
		return append(targets, choices(nil, path, anything)...)
	}
	return targets
}

func isPattern(name string) bool { return strings.Contains(name, anything) }
