package policy

import (
	"net/netip"
	"slices"
	"strings"
	"time"
)

const serviceAccountPrefix = "system:serviceaccount:"

// A Request is what rules can see of one.
type Request struct {
	User      string
	Groups    []string
	Level     string
	UserAgent string
	Source    netip.Addr

	Verb string
	// Path is empty for a resource request, and the next fields for any other.
	Path                                             string
	APIGroup, Resource, Subresource, Namespace, Name string
	Scope                                            string
	FieldSelectorKeys, LabelSelectorKeys             []string
	// These have the keys that a selector only negates, as in "key!=value", sorted.
	NegatedFieldKeys, NegatedLabelKeys []string

	// Creates says that RBAC asks for the verb "create" too.
	Creates bool
	// Replays says that it is a watch that first returns the collection.
	Replays bool
	Cost    time.Duration
	Storm   bool
	Force   bool
}

// impliedVerb returns the wider verb that also covers r, or r's own.
func (r *Request) impliedVerb() string {
	switch {
	case r.Replays:
		return "list"
	case r.Verb == "deletecollection":
		return "delete"
	default:
		return r.Verb
	}
}

// serviceAccount returns empty names for any other user.
func (r *Request) serviceAccount() (namespace, name string) {
	if rest, ok := strings.CutPrefix(r.User, serviceAccountPrefix); ok {
		namespace, name, _ = strings.Cut(rest, ":")
	}
	return namespace, name
}

// A pair matches two parts of a name apart, so that * cannot span them.
type pair struct{ first, second string }

// A condition is a Match made ready for use.
type condition struct {
	*Match
	// favours says that matching benefits the caller. Then a negated selector key
	// does not match, since it hardly narrows the request.
	favours             bool
	accounts, resources []pair
	sources             []netip.Prefix
	minCost             time.Duration
}

func newCondition(m *Match, favours bool) condition {
	c := condition{Match: m, favours: favours, accounts: split(m.ServiceAccounts), resources: split(m.Resources), minCost: m.MinCost.Value()}
	for _, cidr := range m.SourceCIDRs {
		c.sources = append(c.sources, netip.MustParsePrefix(cidr))
	}
	return c
}

func split(names []string) (pairs []pair) {
	for _, name := range names {
		first, second, _ := strings.Cut(name, "/")
		if name == "*" {
			second = "*" // as in RBAC, it covers subresources too
		}
		pairs = append(pairs, pair{first, second})
	}
	return pairs
}

func (c *condition) fits(r *Request) bool {
	return c.fitsCaller(r) && c.fitsTarget(r) &&
		(fits(c.Verbs, r.Verb) || fits(c.Verbs, r.impliedVerb())) &&
		fits(c.Levels, r.Level) && fits(c.UserAgents, r.UserAgent) &&
		(c.sources == nil || slices.ContainsFunc(c.sources, func(cidr netip.Prefix) bool { return cidr.Contains(r.Source) })) &&
		c.fitsKeys(c.FieldSelectorKeys, r.FieldSelectorKeys, r.NegatedFieldKeys) &&
		c.fitsKeys(c.LabelSelectorKeys, r.LabelSelectorKeys, r.NegatedLabelKeys) &&
		r.Cost >= c.minCost && (c.Storm == nil || *c.Storm == r.Storm) && (c.Force == nil || *c.Force == r.Force)
}

func (c *condition) fitsKeys(patterns, keys, negated []string) bool {
	return patterns == nil || slices.ContainsFunc(keys, func(key string) bool {
		_, isNegated := slices.BinarySearch(negated, key) // a caller may send thousands
		return fits(patterns, key) && (!c.favours || !isNegated)
	})
}

func (c *condition) fitsCaller(r *Request) bool {
	if c.Users == nil && c.Groups == nil && c.accounts == nil {
		return true
	}
	namespace, name := r.serviceAccount()
	return c.Users != nil && fits(c.Users, r.User) || anyFits(c.Groups, r.Groups) || name != "" && pairFits(c.accounts, namespace, name)
}

func (c *condition) fitsTarget(r *Request) bool {
	if r.Path != "" {
		return !c.describesResources() && (fits(c.NonResourcePaths, r.Path) || fits(c.NonResourcePaths, strings.TrimRight(r.Path, "/")))
	}
	return c.NonResourcePaths == nil && fits(c.APIGroups, r.APIGroup) &&
		(c.resources == nil || pairFits(c.resources, r.Resource, r.Subresource)) &&
		(c.Namespaces == nil || r.Namespace != "" && fits(c.Namespaces, r.Namespace)) &&
		(c.Names == nil || r.Name != "" && fits(c.Names, r.Name)) &&
		(c.Scope == "" || c.Scope == r.Scope)
}

// fits takes no patterns to mean any text.
func fits(patterns []string, text string) bool {
	return patterns == nil || slices.ContainsFunc(patterns, func(pattern string) bool { return glob(pattern, text) })
}

func anyFits(patterns, texts []string) bool {
	return patterns != nil && slices.ContainsFunc(texts, func(text string) bool { return fits(patterns, text) })
}

func pairFits(patterns []pair, first, second string) bool {
	return slices.ContainsFunc(patterns, func(p pair) bool { return glob(p.first, first) && glob(p.second, second) })
}

// glob never backtracks, so a caller's long text cannot make it slow.
func glob(pattern, text string) bool {
	literal, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return literal == text
	}
	text, ok := strings.CutPrefix(text, literal)
	for ok {
		literal, pattern, wild = strings.Cut(pattern, "*")
		if !wild {
			return strings.HasSuffix(text, literal)
		}
		_, text, ok = strings.Cut(text, literal)
	}
	return false
}
