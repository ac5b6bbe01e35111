package policybench

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"seawall.dev/seawall/policy"
)

const (
	ruleCount = 1000
	teams     = 200
)

var (
	// Pods are named most, by rules and by requests alike.
	resources = []string{"pods", "pods", "pods", "pods", "nodes", "configmaps", "secrets", "services", "endpointslices", "events", "leases", "deployments"}
	verbs     = []string{"get", "get", "get", "list", "list", "watch", "create", "update", "patch", "delete"}
	accounts  = []string{"agent", "operator", "deployer", "default"}
)

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func list(format string, team int) []string { return []string{fmt.Sprintf(format, team)} }

// newPolicy has that share of wildcard rules, and exact ones for the rest.
func newPolicy(wildcardPercent int) *policy.Policy {
	rng := rand.New(rand.NewPCG(1, 1))
	p := &policy.Policy{APIVersion: policy.APIVersion, Kind: policy.Kind}
	for i := range ruleCount {
		matches := exactMatches
		if i%100 < wildcardPercent {
			matches = wildcardMatches
		}
		rule := policy.Rule{Name: fmt.Sprint("rule-", i), Match: pick(rng, matches(rng, rng.IntN(teams))), Level: "lowest"}
		if i%10 == 0 {
			rule.Except = []policy.Match{{Groups: []string{"platform"}}}
		}
		p.Rules = append(p.Rules, rule)
	}
	return p
}

// exactMatches each name a caller or a namespace in full.
func exactMatches(rng *rand.Rand, team int) []*policy.Match {
	verb, resource := []string{pick(rng, verbs)}, []string{pick(rng, resources), pick(rng, resources)}
	return []*policy.Match{
		{ServiceAccounts: list("team-%d-prod/*", team), Verbs: []string{"list"}, Resources: resource, Scope: "cluster"},
		{ServiceAccounts: list("team-%d-prod/"+pick(rng, accounts), team)},
		{ServiceAccounts: list("team-%d-prod/*", team), Verbs: []string{"list"}, MinCost: "100ms"},
		{Users: list("deployer@team-%d.example", team), Verbs: verb, Resources: resource},
		{Groups: list("team-%d", team), Verbs: []string{"delete"}, Resources: resource},
		{Namespaces: list("team-%d-prod", team), Verbs: verb, Resources: resource, Levels: []string{"workloads"}},
	}
}

// wildcardMatches cannot be ruled out by caller or namespace, and half of them
// not by verb or resource either.
func wildcardMatches(rng *rand.Rand, team int) []*policy.Match {
	verb, resource := []string{pick(rng, verbs)}, []string{pick(rng, resources), pick(rng, resources)}
	return []*policy.Match{
		{ServiceAccounts: list("team-%d-*/*", team), Verbs: []string{"list"}, Resources: resource, Scope: "cluster"},
		{Users: list("*@team-%d.example", team), Verbs: verb, Resources: resource},
		{Groups: list("oidc:team-%d-*", team), Verbs: verb},
		{Namespaces: list("team-%d-*", team), Resources: resource},
		{ServiceAccounts: list("team-%d-*/"+pick(rng, accounts), team)},
		{ServiceAccounts: list("*/exporter-%d", team), MinCost: "100ms"},
		{UserAgents: list("exporter-%d/v1.*", team)},
		{SourceCIDRs: list("10.%d.0.0/16", team)},
	}
}

// newRequests come from service accounts, nodes and people, as 6 to 3 to 1.
func newRequests() []policy.Request {
	rng := rand.New(rand.NewPCG(2, 2))
	requests := make([]policy.Request, 1024)
	for i := range requests {
		team := rng.IntN(teams)
		r := policy.Request{
			Source: netip.AddrFrom4([4]byte{10, byte(team), 0, byte(i)}), Cost: 500 * time.Microsecond,
			Verb: pick(rng, verbs), Resource: pick(rng, resources), Namespace: fmt.Sprintf("team-%d-prod", team), Name: "main", Scope: "object",
		}
		switch {
		case i%10 < 6:
			r.User, r.Level = "system:serviceaccount:"+r.Namespace+":"+pick(rng, accounts), "workloads"
			r.Groups = []string{"system:serviceaccounts", "system:serviceaccounts:" + r.Namespace, "system:authenticated"}
			r.UserAgent = fmt.Sprintf("exporter-%d/v1.4.2 (linux/amd64) kubernetes/$Format", team)
		case i%10 < 9:
			r.User, r.Level = fmt.Sprint("system:node:worker-", i), "control-plane"
			r.Groups, r.UserAgent = []string{"system:nodes", "system:authenticated"}, "kubelet/v1.34.3 (linux/amd64)"
		default:
			r.User, r.Level = fmt.Sprintf("deployer@team-%d.example", team), "people"
			r.Groups = []string{fmt.Sprint("team-", team), fmt.Sprintf("oidc:team-%d-dev", team), "system:authenticated"}
			r.UserAgent = "kubectl/v1.34.3 (linux/amd64)"
		}
		if r.Verb == "list" || r.Verb == "watch" {
			r.Name, r.Scope = "", "namespace"
			if rng.IntN(3) == 0 {
				r.Namespace, r.Scope, r.Cost = "", "cluster", 300*time.Millisecond
			}
		}
		requests[i] = r
	}
	return requests
}
