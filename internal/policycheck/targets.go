package policycheck

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy"
)

// maxRecent bounds the distinct recent requests that count as needs.
const maxRecent = 500

// learn adds what protected callers have been seen to ask outside tenants' namespaces.
func (g *guard) learn(recent iter.Seq[policy.Request]) {
	type kind struct{ victim, agent, verb, path, group, resource, subresource, namespace, scope string }
	kinds, sources := map[kind]bool{}, map[bool]sets.Set[netip.Addr]{false: {}, true: {}}
	for r := range recent {
		if !g.protects(r.User) {
			continue
		}
		sources[onNodes(&r)].Insert(r.Source)
		k := kind{victimOf(&r), r.UserAgent, r.Verb, r.Path, r.APIGroup, r.Resource, r.Subresource, r.Namespace, r.Scope}
		if !kinds[k] && len(kinds) < maxRecent && !dispensable(&r) && (r.Namespace == "" || strings.HasPrefix(r.Namespace, "kube-")) {
			kinds[k], r.Storm, r.Source = true, false, netip.Addr{}
			g.needs = append(g.needs, need{Request: r})
		}
	}
	g.nodeSources, g.otherSources = slices.SortedFunc(maps.Keys(sources[true]), netip.Addr.Compare), slices.SortedFunc(maps.Keys(sources[false]), netip.Addr.Compare)
}

func onNodes(r *policy.Request) bool {
	return slices.Contains(r.Groups, user.NodesGroup) || slices.Contains(r.Groups, bootstrappers) || strings.HasSuffix(r.User, ":kube-proxy")
}

// targetsOf returns the needs that a rule fits. What a need leaves open, such as
// which node sends it, is settled in the rule's favor.
func (g *guard) targetsOf(in *judged, r *rule, examples []policy.Request) (targets []need) {
	m := g.newestFirst(*r.Match)
	nodeSource, otherSource := sourceFor(m, r.Except, g.nodeSources), sourceFor(m, r.Except, g.otherSources)
	node := firstWithPrefix(m.Users, nodePrefix)
	agents := m.UserAgents[:min(len(m.UserAgents), maxExamples)]
	for _, n := range slices.Concat(g.needs, g.singledOut(in, r, node, examples)) {
		n.Source = otherSource
		if onNodes(&n.Request) {
			n.Source = nodeSource
		}
		if n.User == anyNode {
			n.User = cmp.Or(node, anyNode)
			if m.Names != nil && n.Name != "" && (n.Resource == "nodes" && m.Resources != nil || n.Resource == "leases" && m.Namespaces != nil) {
				n.Name = m.Names[0]
			}
		}
		if program, _, _ := strings.Cut(n.UserAgent, "/"); agents != nil && n.every > 0 {
			n.UserAgent = cmp.Or(firstWithPrefix(agents, program+"/"), n.UserAgent)
		}
		loads := n.Verb == "list" || n.Verb == "watch" // which may first replay
		if loads && n.Scope == "cluster" {
			n.Cost = max(n.Cost, m.MinCost.Value()) // a cluster grows
		}
		// A storm is paced and demoted anyway, but not denied.
		n.Storm = loads && r.refuses() && m.Storm != nil && *m.Storm
		n.Request = in.leveled(n.Request)
		if r.fits(n.Request) {
			targets = append(targets, n)
			n.every = 0 // counted once
		}
		// A rule that spares kube-system may still close all the rest.
		if n.Namespace = anything; n.everywhere && r.fits(n.Request) {
			targets = append(targets, n)
		}
	}
	return targets
}

func gains(current, candidate *policy.Policy) map[string]int {
	gained := map[string]int{}
	for step, rules := range map[int][]policy.Rule{-1: current.Rules, 1: candidate.Rules} {
		for _, r := range rules {
			if m := r.Match; m != nil && !r.Observe {
				for _, value := range slices.Concat(m.Users, m.Names, m.UserAgents, m.SourceCIDRs) {
					gained[value] += step
				}
			}
		}
	}
	return gained
}

// newestFirst sorts the lists of which one value stands for all, so that a value
// that already does harm hides none that is added.
func (g *guard) newestFirst(m policy.Match) policy.Match {
	for _, list := range []*[]string{&m.Users, &m.Names, &m.UserAgents, &m.SourceCIDRs} {
		*list = slices.SortedStableFunc(slices.Values(*list), func(a, b string) int { return g.gained[b] - g.gained[a] })
	}
	return m
}

// singledOut returns a request for each protected caller that a rule names and
// ordinary callers escape. Whatever that rule matches, its author thinks they send.
func (g *guard) singledOut(in *judged, r *rule, node string, examples []policy.Request) (needs []need) {
	m := r.Match
	names := fitter(policy.Match{Users: m.Users, Groups: m.Groups, ServiceAccounts: m.ServiceAccounts, Levels: m.Levels})
	for level, name := range map[string]string{people: "-", workloads: "system:serviceaccount:-:-"} {
		if names(policy.Request{User: name, Groups: groupsOf(name), Level: level}) {
			return nil
		}
	}
	for _, name := range slices.Concat([]string{cmp.Or(node, anyNode)}, g.users) {
		if !names(in.leveled(sentBy(name))) {
			continue
		}
		for _, example := range examples {
			example.User, example.Groups = name, groupsOf(name)
			if !dispensable(&example) && !example.Force && r.matches(in.leveled(example)) {
				example.Cost = max(example.Cost, lightCost)
				needs = append(needs, need{Request: example, every: rarely})
				break
			}
		}
	}
	return needs
}

func firstWithPrefix(texts []string, prefix string) string {
	if i := slices.IndexFunc(texts, func(text string) bool { return strings.HasPrefix(text, prefix) }); i >= 0 {
		return texts[i]
	}
	return ""
}

// sourceFor returns the caller's address that a rule is likeliest to fit, or none if
// the rule goes by no address. If none has been seen, the caller may be on this
// machine or in any private network.
func sourceFor(m policy.Match, except []policy.Match, seen []netip.Addr) (source netip.Addr) {
	matched, spared := networksOf(m), networksOf(except...)
	if len(matched)+len(spared) == 0 {
		return source
	}
	if len(seen) == 0 {
		for _, network := range matched {
			if address := network.Addr(); address.IsLoopback() || address.IsPrivate() && !network.IsSingleIP() || network.Bits() < 8 {
				seen = append(seen, address)
			}
		}
	}
	for i := range max(len(matched), 1) {
		for _, address := range seen {
			if len(matched) == 0 || matched[i].Contains(address) {
				source = address
				if !slices.ContainsFunc(spared, func(network netip.Prefix) bool { return network.Contains(address) }) {
					return source
				}
			}
		}
	}
	return source
}

func networksOf(matches ...policy.Match) (networks []netip.Prefix) {
	for _, m := range matches {
		for _, cidr := range m.SourceCIDRs {
			networks = append(networks, netip.MustParsePrefix(cidr))
		}
	}
	return networks
}
