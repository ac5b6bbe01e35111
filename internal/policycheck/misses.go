package policycheck

import (
	"slices"
	"strings"

	"seawall.dev/seawall/policy"
)

// An equivalent is another request with the effect of those that a rule refuses.
type equivalent struct {
	// applies reports whether a rule misses it for one of its resources.
	applies func(r *rule, resource string) bool
	rewrite choice
	advice  string
}

var equivalents = []equivalent{
	{
		func(r *rule, resource string) bool {
			return r.Match.Names != nil && namesVerb(r.Match, "create") && !strings.Contains(resource, "/")
		},
		func(r *policy.Request) { r.Verb, r.Name, r.Scope = "create", "", "object" },
		"misses a create by POST, which names no object; add a rule for create without names, or refuse the name in a ValidatingAdmissionPolicy",
	},
	{
		func(r *rule, resource string) bool {
			return r.Match.Names != nil && namesVerb(r.Match, "delete", "deletecollection") && !strings.Contains(resource, "/") && resource != "namespaces"
		},
		func(r *policy.Request) { r.Verb, r.Name, r.Scope = "deletecollection", "", "namespace" },
		"misses a deletecollection by label, which names no object; add a rule with verbs: [deletecollection] and no names",
	},
	{
		// A rule that gives a scope leaves out the other scopes on purpose.
		func(r *rule, resource string) bool {
			return r.Deny != nil && r.Match.Namespaces != nil && r.Match.Scope == "" && allowsVerb(r.Match, "list", "watch") &&
				!strings.Contains(resource, "/") && (r.Match.Force == nil || !*r.Match.Force)
		},
		func(r *policy.Request) { r.Verb, r.Namespace, r.Scope = "list", "", "cluster" },
		"misses a cluster-wide list or watch, which names no namespace; add a rule with scope: cluster and no namespaces, or say scope: namespace if that is meant",
	},
	{
		func(r *rule, resource string) bool {
			forced := r.Match.Verbs == nil && r.Match.Force != nil && *r.Match.Force
			return resource == "pods" && (namesVerb(r.Match, "delete") || forced) && (r.Match.Scope == "" || r.Match.Scope == "object") &&
				fitter(policy.Match{APIGroups: r.Match.APIGroups})(policy.Request{Resource: "pods"})
		},
		func(r *policy.Request) {
			r.Verb, r.APIGroup, r.Subresource, r.Scope = "create", "", "eviction", "object"
		},
		"misses an eviction, which also deletes a pod; add a rule with verbs: [create] and resources: [pods/eviction]",
	},
}

// misses names the equivalent requests that escape a deny or a limit, and that no other rule restricts as much.
func (s *ruleSet) misses(r *rule) (problems []string) {
	if r.Deny == nil && r.Limit == nil {
		return nil
	}
	closes := func(other *rule) bool {
		return (other.Deny != nil || other.Limit != nil && r.Deny == nil) && (r.Observe || !other.Observe)
	}
	resources := r.Match.Resources
	if resources == nil {
		resources = []string{anything}
	}
	examples, _ := examplesOf(r.Match)
	first := slices.IndexFunc(examples, r.fits)
	if first < 0 {
		return nil
	}
	for _, d := range equivalents {
		if slices.ContainsFunc(resources[:min(len(resources), maxExamples)], func(resource string) bool {
			request := examples[first]
			request.Resource, request.Subresource = resource, ""
			d.rewrite(&request)
			if request.Verb == "list" && !allowsVerb(r.Match, "list") {
				request.Verb = "watch"
			}
			return d.applies(r, resource) && s.spendEffort(s.size) && !slices.ContainsFunc(s.fitting(request), closes)
		}) {
			problems = append(problems, d.advice)
		}
	}
	return problems
}
