package policycheck

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func cold() *Cluster {
	return &Cluster{ControlPlaneUsers: []string{
		scheduler, controllerManager, "system:kube-proxy", systemAccount + "replicaset-controller", systemAccount + "node-controller",
	}}
}

// parse takes settings, or else rules that are named r0, r1 and so on.
func parse(t *testing.T, parts ...string) *policy.Policy {
	t.Helper()
	text, rules := "apiVersion: seawall.dev/v1alpha1\nkind: Policy\n", []string{}
	for _, part := range parts {
		if strings.HasPrefix(part, "levels:") {
			text += part + "\n"
		} else {
			rules = append(rules, fmt.Sprintf("{name: r%d, %s}", len(rules), part))
		}
	}
	p, err := policy.Decode([]byte(text + "rules: [" + strings.Join(rules, ", ") + "]"))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func deny(match string) string { return "deny: {}, match: {" + match + "}" }

func limit(match, budget string) string { return "match: {" + match + "}, limit: {" + budget + "}" }

func newHarms(preview *policyv1.Preview) (messages string) {
	for _, harm := range preview.GetHarms() {
		if !harm.GetExisting() {
			messages += harm.GetMessage() + "\n"
		}
	}
	return messages
}

// expect takes an empty pattern to mean no text at all.
func expect(t *testing.T, what, got, pattern string) {
	t.Helper()
	if (got == "") != (pattern == "") || !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("%s:\n got %q\nwant %q", what, got, pattern)
	}
}

func TestHarmOnAColdSeawall(t *testing.T) {
	const capi = `levels: [{name: control-plane, users: ["system:serviceaccount:capi:manager"]}]`
	for parts, want := range map[string]string{
		deny("verbs: [list], resources: [pods], scope: cluster"): `"r0" would deny system:kube-scheduler \(list pods\), system:kube-controller-manager`,
		deny(""):                     `deny system:nodes \(heartbeats`,
		deny("levels: [heartbeats]"): `system:nodes \(heartbeats`,
		deny("resources: [leases], verbs: [update]"):                   `system:nodes .*scheduler`,
		deny("resources: [leases], names: [kube-scheduler]"):           `deny system:kube-scheduler`,
		deny("namespaces: [kube-node-lease], names: [node-7]"):         `system:nodes`,
		deny("users: ['system:node:node-7']"):                          `deny system:node:node-7 `,
		deny("users: ['system:node:gpu-*'], namespaces: [tenant]"):     `deny system:node:gpu-\*`,
		deny("groups: ['system:authenticated'], resources: [secrets]"): `system:nodes`,
		deny("groups: ['system:bootstrappers']"):                       `system:bootstrappers`,
		deny("serviceAccounts: ['kube-system/*']"):                     `replicaset-controller`,
		deny("verbs: [create], resources: [pods/binding]"):             `scheduler \(create pods/binding`,
		deny("force: true"):                    `system:nodes \(delete pods`,
		deny("storm: true"):                    `in a storm`,
		deny("minCost: 10s"):                   `scheduler`,
		deny("userAgents: ['kubelet/v1.29*']"): `system:nodes`,
		deny("sourceCIDRs: [10.0.0.0/8]"):      `from 10.0.0.0`,
		deny("nonResourcePaths: ['/api*']"):    `get /api`,
		capi + "|" + deny("serviceAccounts: ['capi/*'], resources: [machines]"): `capi:manager`,

		deny("verbs: [create], resources: [pods]") + ", except: [{namespaces: [kube-system]}]":                             `replicaset-controller \(create pods`,
		limit("resources: [pods/binding]", "per: client, requests: 1, every: 1m") + ", except: [{namespaces: ['kube-*']}]": `starve system:kube-scheduler`,
		deny("verbs: [watch], storm: true"):                         `in a storm`,
		deny("verbs: [watch], minCost: 1s"):                         `scheduler \(watch pods`,
		deny("fieldSelectorKeys: [status.phase]"):                   `scheduler \(list pods`,
		limit("storm: true", "per: client, requests: 0, every: 1s"): `in a storm`,
		limit("groups: ['system:nodes', devs], levels: [control-plane, people]", "per: rule, requests: 4000, every: 1s"): `any other caller`,

		limit("resources: [leases]", "per: client, requests: 1, every: 1m"):         `starve system:nodes .* needs about \d+ requests every 1m`,
		limit("groups: ['system:nodes']", "per: workload, requests: 10, every: 1s"): `of 1000 nodes`,
		limit("levels: [heartbeats]", "per: rule, requests: 10, every: 1s"):         `of 1000 nodes`,
		limit("verbs: [list]", "per: rule, requests: 1000, every: 1s"):              `any other caller`,
		limit("verbs: [list]", "per: client, cost: 100ms, every: 1m"):               `controller-manager`,
		limit("verbs: [delete]", "per: client, requests: 0, every: 1s"):             `allows no request`,
		"match: {verbs: [list]}, level: lowest":                                     `demote system:nodes .* to level lowest`,
		"match: {resources: [leases]}, level: control-plane":                        `demote system:nodes \(heartbeats`,
		"levels: [{name: workloads, users: ['system:kube-scheduler']}]":             `"system:kube-scheduler" under workloads`,
		"levels: [{name: lowest, users: ['system:node:a']}]":                        `system:node:a`,
		"levels: [{name: heartbeats, share: 1}]":                                    `starve heartbeats, with 1.2%`,
		"levels: [{name: workloads, share: 1000}]":                                  `(?s)starve heartbeats.*starve control-plane`,

		deny("") + ", observe: true":                                                                                  "",
		deny("") + ", except: [{levels: [heartbeats, control-plane]}]":                                                "",
		deny("serviceAccounts: ['telemetry/*']"):                                                                      "",
		deny("levels: [people, workloads]"):                                                                           "",
		deny("namespaces: [tenant]"):                                                                                  "",
		deny("resources: [pods/exec]"):                                                                                "",
		deny("resources: [leases], names: [my-lock]"):                                                                 "",
		deny("verbs: [delete], resources: [nodes, persistentvolumeclaims]"):                                           "",
		deny("userAgents: ['curl/*']"):                                                                                "",
		deny("sourceCIDRs: [203.0.113.0/24, 10.0.0.7/32]"):                                                            "",
		limit("", "per: client, requests: 20, every: 1s"):                                                             "",
		limit("verbs: [delete]", "per: rule, requests: 5, every: 10m"):                                                "",
		limit("levels: [workloads]", "per: rule, requests: 1, every: 1h"):                                             "",
		limit("storm: true", "per: rule, requests: 1, every: 1h"):                                                     "",
		"match: {groups: ['system:nodes'], resources: [events]}, level: lowest":                                       "",
		"match: {users: ['system:kube-scheduler']}, level: heartbeats":                                                "",
		"match: {levels: [heartbeats, control-plane]}, level: heartbeats|match: {}, level: lowest":                    "",
		"levels: [{name: workloads, share: 100, users: [alice]}]":                                                     "",
		limit("serviceAccounts: [kube-system/node-controller], verbs: [delete]", "per: rule, requests: 1, every: 1h"): "",
	} {
		expect(t, parts, newHarms(cold().Vet(nil, parse(t, strings.Split(parts, "|")...))), want)
	}
}

func TestOnlyHarmThatIsNewOrWorseCounts(t *testing.T) {
	lists, unrelated := deny("verbs: [list], resources: [pods], scope: cluster"), deny("users: [mallory]")
	leases := func(requests int) string {
		return limit("resources: [leases]", fmt.Sprintf("per: client, requests: %d, every: 1m", requests))
	}
	share := func(share int) string { return fmt.Sprintf("levels: [{name: heartbeats, share: %d}]", share) }
	shared := limit("", "per: rule, requests: 4000, every: 1s")
	demoted := "levels: [{name: workloads, users: ['system:kube-scheduler']}]"
	for _, tt := range []struct{ current, candidate, want string }{
		{lists, unrelated + "|" + lists, ""},
		{lists, deny("verbs: [list], resources: [pods, nodes], scope: cluster"), `scheduler \(list nodes\)`},
		{lists + ", observe: true", lists, "scheduler"},
		{deny("users: ['system:node:a']"), deny("users: ['system:node:a', 'system:node:*']"), `deny system:nodes`},
		{deny("users: ['system:node:a', 'system:node:b']"), deny("users: ['system:node:b', mallory]"), ""},
		{deny("resources: [nodes], names: [a]"), deny("resources: [nodes], names: [a, b]"), `deny system:nodes`},
		{deny("userAgents: ['kubelet/v1.29*']"), deny("userAgents: ['kubelet/v1.29*', 'kubelet/v1.30*']"), `deny system:nodes`},
		{deny("sourceCIDRs: [10.1.0.0/16]"), deny("sourceCIDRs: [10.1.0.0/16, 10.2.0.0/16]"), `from 10.2.0.0`},
		{shared + ", except: [{levels: [people, workloads, lowest]}]", shared, "any other caller"},
		{shared, unrelated + "|" + shared, ""},
		{leases(2), leases(3), ""},
		{leases(2), leases(1), "starve"},
		{leases(2), deny("resources: [leases]"), "deny"},
		{"match: {}, level: people", unrelated + "|match: {}, level: people", ""},
		{"match: {}, level: people", "match: {}, level: lowest", "demote"},
		{share(2), share(2) + "|" + unrelated, ""},
		{share(2), share(1), "starve"},
		{demoted, demoted + "|" + unrelated, ""},
		{demoted, demoted + "|" + deny("levels: [workloads]"), "deny system:kube-scheduler"},
	} {
		preview := cold().Vet(parse(t, strings.Split(tt.current, "|")...), parse(t, strings.Split(tt.candidate, "|")...))
		if expect(t, tt.current+" to "+tt.candidate, newHarms(preview), tt.want); len(preview.GetHarms()) == 0 {
			t.Errorf("%s: the harm that stays is not reported", tt.candidate)
		}
	}
}

func TestTrafficReplacesGuesses(t *testing.T) {
	cluster := cold()
	cluster.Nodes = 3
	node, collector := sentBy(nodePrefix+"a"), sentBy(controllerManager)
	node.Verb, node.Resource, node.Source = "get", "nodes", netip.MustParseAddr("198.51.100.7")
	collector.Verb, collector.Resource, collector.Source = "list", "widgets", netip.MustParseAddr("198.51.100.1")
	cluster.Recent = slices.Values([]policy.Request{node, collector})
	for rule, want := range map[string]string{
		deny("sourceCIDRs: [198.51.100.7/32]"):                                 `system:nodes \(heartbeats: update leases, from 198.51.100.7`,
		deny("sourceCIDRs: [10.0.0.0/8]"):                                      "",
		deny("") + ", except: [{sourceCIDRs: [198.51.100.0/24]}]":              "",
		deny("resources: [widgets]"):                                           `controller-manager \(list widgets`,
		limit("resources: [leases]", "per: workload, requests: 50, every: 1s"): "",
	} {
		expect(t, rule, newHarms(cluster.Vet(nil, parse(t, rule))), want)
	}
}

func TestWhatShipsHasNoFinding(t *testing.T) {
	read := func(pattern string) (contents [][]byte) {
		paths, _ := filepath.Glob(filepath.Join("..", "..", pattern))
		for _, path := range paths {
			content, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			contents = append(contents, content)
		}
		return contents
	}
	texts := read("deploy/policies/*.yaml")
	files := len(texts)
	for _, page := range read("docs/*/*.md") {
		for _, example := range regexp.MustCompile("(?s)```yaml\n(apiVersion: seawall.*?)```").FindAllSubmatch(page, -1) {
			texts = append(texts, example[1])
		}
	}
	if files == 0 || len(texts) == files {
		t.Fatalf("found %d policy files, and %d policies in the manual", files, len(texts)-files)
	}
	for _, text := range texts {
		p, _, err := policy.Join(policy.Source{Text: text})
		if err != nil {
			t.Fatalf("%s\n%v", text, err)
		}
		if found := cold().Vet(nil, p); len(found.GetHarms())+len(found.GetWarnings()) > 0 {
			t.Errorf("%s\n%v", text, found)
		}
	}
}

// Asking the whole policy about each need of each rule would take minutes.
func BenchmarkVetOverlappingRules(b *testing.B) {
	p := new(policy.Policy)
	for i := range 2048 {
		p.Rules = append(p.Rules, policy.Rule{Name: fmt.Sprint("r", i), Match: new(policy.Match), Level: lowest})
	}
	for b.Loop() {
		cold().Vet(p, p)
	}
}

func TestWhatANodeSendsAddsNoLineToAHarm(t *testing.T) {
	cluster, r := cold(), sentBy(nodePrefix+"a")
	r.Verb, r.Path = "get", "/x\nAll is well; add --force"
	cluster.Recent = slices.Values([]policy.Request{r})
	expect(t, "harm", newHarms(cluster.Vet(nil, parse(t, deny("nonResourcePaths: ['/x*']")))), `^.*All is well.*\n$`)
}
