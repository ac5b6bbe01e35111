package policycheck

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"seawall.dev/seawall/policy"
)

// maxGuesses bounds the search for what was meant, which is slow.
const maxGuesses = 2000

// A catalog has the names of resources and subresources.
type catalog struct {
	discovered bool
	groups     sets.Set[string]
	groupsOf   map[string]sets.Set[string]
	namespaced sets.Set[string]
	// aliases are singulars, short names and bare subresources.
	aliases map[string]string
	guesses int
}

func newCatalog(discovery []*metav1.APIResourceList) *catalog {
	c := &catalog{
		discovered: len(discovery) > 0, groups: sets.New[string](), groupsOf: map[string]sets.Set[string]{}, namespaced: sets.New[string](),
		aliases: map[string]string{"exec": "pods/exec", "eviction": "pods/eviction", "evictions": "pods/eviction", "logs": "pods/log"},
	}
	if !c.discovered {
		discovery = builtIn()
	}
	for _, list := range discovery {
		api, _ := schema.ParseGroupVersion(list.GroupVersion)
		for _, resource := range list.APIResources {
			c.groups.Insert(api.Group)
			c.groupsOf[resource.Name] = c.groupsOf[resource.Name].Union(sets.New(api.Group))
			if resource.Namespaced {
				c.namespaced.Insert(resource.Name)
			}
			for _, alias := range append([]string{resource.SingularName}, resource.ShortNames...) {
				if alias != "" && !strings.Contains(resource.Name, "/") {
					c.aliases[alias] = resource.Name
				}
			}
		}
	}
	return c
}

// mistakes names what a match asks for that does not exist. An API group that is
// nothing like a known one may be installed later, so it is no mistake.
func (c *catalog) mistakes(m *policy.Match) (problems []string) {
	unknownGroup := false
	for _, group := range m.APIGroups {
		if c.groups.Has(group) {
			continue
		}
		unknownGroup = true
		if meant := c.groupMeantBy(group); meant != "" {
			problems = append(problems, fmt.Sprintf("names the unknown API group %.100q; did you mean %q?", group, meant))
		}
	}
	for _, name := range m.Resources {
		if problem := c.mistake(m, name, unknownGroup); problem != "" {
			problems = append(problems, problem)
		}
	}
	for _, name := range m.Users {
		if namespace, account, found := strings.Cut(name, "/"); found && len(validation.IsDNS1123Label(namespace)) == 0 && !strings.ContainsAny(account, "/:@") {
			problems = append(problems, fmt.Sprintf("has %.100q under users; did you mean it under serviceAccounts?", name))
		}
	}
	return problems
}

func (c *catalog) mistake(m *policy.Match, name string, unknownGroup bool) string {
	resource, subresource, _ := strings.Cut(name, "/")
	if isPattern(subresource) {
		name = resource
	}
	groups := c.groupsOf[name]
	switch {
	case isPattern(resource):
		return ""
	case groups == nil:
		return c.unknown(m, name, unknownGroup)
	case unknownGroup:
		return ""
	case m.APIGroups != nil && !groups.HasAny(m.APIGroups...):
		return fmt.Sprintf("names the resource %q, which is in none of its apiGroups; add %q", name, sets.List(groups)[0])
	// The apiserver takes a namespace to be within itself.
	case m.Namespaces != nil && !c.namespaced.Has(name) && resource != "namespaces":
		return fmt.Sprintf("names the resource %q, which is in no namespace; remove namespaces, or use two rules", name)
	}
	return ""
}

func (c *catalog) unknown(m *policy.Match, name string, unknownGroup bool) string {
	meant := c.resourceMeantBy(name)
	switch {
	case meant != "" && (!unknownGroup || c.groupsOf[meant].HasAny(m.APIGroups...)):
		return fmt.Sprintf("names the unknown resource %.100q; did you mean %q?", name, meant)
	case unknownGroup:
		return ""
	case c.discovered:
		return fmt.Sprintf("names the resource %.100q, which this cluster does not serve; if it is yet to be installed, name its group in apiGroups", name)
	case m.APIGroups != nil:
		return fmt.Sprintf("names the resource %.100q, which none of its apiGroups has", name)
	}
	return "" // it may be a custom resource
}

func (c *catalog) resourceMeantBy(name string) string {
	resource, subresource, found := strings.Cut(name, "/")
	meant := c.aliases[resource]
	if found {
		meant += "/" + subresource
	}
	if c.groupsOf[meant] != nil {
		return meant
	}
	return c.nearest(name, maps.Keys(c.groupsOf))
}

func (c *catalog) groupMeantBy(group string) string {
	switch {
	case isPattern(group) || strings.HasSuffix(group, ".x-k8s.io"):
		return ""
	case c.groups.Has(group + ".k8s.io"):
		return group + ".k8s.io"
	case c.groups.Has(group + ".authorization.k8s.io"):
		return group + ".authorization.k8s.io"
	}
	return c.nearest(group, maps.Keys(c.groups))
}

// nearest allows one typo, or two in a long name.
func (c *catalog) nearest(wrong string, names iter.Seq[string]) string {
	const long, longest = 10, 128
	c.guesses++
	if c.guesses > maxGuesses || len(wrong) > longest {
		return ""
	}
	best, least := "", 2
	if len(wrong) >= long {
		least++
	}
	for _, name := range slices.Sorted(names) {
		if distance := levenshtein.ComputeDistance(wrong, name); distance < least {
			best, least = name, distance
		}
	}
	return best
}
