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

// addRecentNeeds adds what protected callers have been seen to ask outside tenants' namespaces.
func (h *harmCheck) addRecentNeeds(recent iter.Seq[policy.Request]) {
	type kind struct{ victim, agent, verb, path, group, resource, subresource, namespace, scope string }
	kinds, sources := map[kind]bool{}, map[bool]sets.Set[netip.Addr]{false: {}, true: {}}
	for r := range recent {
		if !h.protects(r.User) {
			continue
		}
		sources[onNodes(&r)].Insert(r.Source)
		k := kind{workloadOf(&r), r.UserAgent, r.Verb, r.Path, r.APIGroup, r.Resource, r.Subresource, r.Namespace, r.Scope}
		if !kinds[k] && len(kinds) < maxRecent && !safeToRefuse(&r) && (r.Namespace == "" || strings.HasPrefix(r.Namespace, "kube-")) {
			kinds[k], r.Storm, r.Source = true, false, netip.Addr{}
			h.needs = append(h.needs, need{Request: r})
		}
	}
	h.nodeSources, h.otherSources = slices.SortedFunc(maps.Keys(sources[true]), netip.Addr.Compare), slices.SortedFunc(maps.Keys(sources[false]), netip.Addr.Compare)
}

func onNodes(r *policy.Request) bool {
	return slices.Contains(r.Groups, user.NodesGroup) || slices.Contains(r.Groups, bootstrappers) || strings.HasSuffix(r.User, ":kube-proxy")
}

// targetsOf returns the needs that a rule fits. What a need leaves open, such as
// which node sends it, is filled in so that the rule matches.
func (h *harmCheck) targetsOf(in *compiledPolicy, r *rule, examples []policy.Request) (targets []need) {
	m := h.newestFirst(*r.Match)
	nodeSource, otherSource := sourceFor(m, r.Except, h.nodeSources), sourceFor(m, r.Except, h.otherSources)
	node := firstWithPrefix(m.Users, nodePrefix)
	agents := m.UserAgents[:min(len(m.UserAgents), maxExamples)]
	for _, n := range slices.Concat(h.needs, h.namedCallerNeeds(in, r, node, examples)) {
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

// newestFirst puts added values first in the lists of which only one value is tried,
// so that an old harmful value does not hide a new one.
func (h *harmCheck) newestFirst(m policy.Match) policy.Match {
	for _, list := range []*[]string{&m.Users, &m.Names, &m.UserAgents, &m.SourceCIDRs} {
		*list = slices.SortedStableFunc(slices.Values(*list), func(a, b string) int { return h.gained[b] - h.gained[a] })
	}
	return m
}

// namedCallerNeeds returns a request for each protected caller that a rule names, unless
// it matches ordinary callers too. The rule's author expects them to send what it matches.
func (h *harmCheck) namedCallerNeeds(in *compiledPolicy, r *rule, node string, examples []policy.Request) (needs []need) {
	m := r.Match
	names := fitter(policy.Match{Users: m.Users, Groups: m.Groups, ServiceAccounts: m.ServiceAccounts, Levels: m.Levels})
	for level, name := range map[string]string{people: "-", workloads: "system:serviceaccount:-:-"} {
		if names(policy.Request{User: name, Groups: groupsOf(name), Level: level}) {
			return nil
		}
	}
	for _, name := range slices.Concat([]string{cmp.Or(node, anyNode)}, h.users) {
		if !names(in.leveled(sentBy(name))) {
			continue
		}
		for _, example := range examples {
			example.User, example.Groups = name, groupsOf(name)
			if !safeToRefuse(&example) && !example.Force && r.matches(in.leveled(example)) {
				example.Cost = max(example.Cost, lightCost)
				needs = append(needs, need{Request: example, every: watchRenewal})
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
