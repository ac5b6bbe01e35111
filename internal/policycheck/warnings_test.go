package policycheck

import (
	"strconv"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/policy"
)

func expectWarnings(t *testing.T, cluster *Cluster, cases map[string]string) {
	t.Helper()
	for rules, want := range cases {
		var got []string
		for _, warning := range cluster.Vet(nil, parse(t, strings.Split(rules, "|")...)).GetWarnings() {
			got = append(got, warning.GetMessage())
		}
		expect(t, rules, strings.Join(got, "\n"), want)
	}
}

func TestUnknownNamesByTheBuiltInKinds(t *testing.T) {
	expectWarnings(t, cold(), map[string]string{
		deny("resources: [pod]"):                                                     `"r0" names the unknown resource "pod"; did you mean "pods"`,
		deny("resources: [pod/exec]"):                                                `mean "pods/exec"`,
		deny("resources: [pods/logs]"):                                               `mean "pods/log"`,
		deny("resources: [evictions]"):                                               `mean "pods/eviction"`,
		deny("resources: [svc]"):                                                     `mean "services"`,
		deny("resources: [deploymnets]"):                                             `mean "deployments"`,
		deny(`apiGroups: [""], resources: [deployments]`):                            `none of its apiGroups; add "apps"`,
		deny(`apiGroups: [apps], resources: [widgets]`):                              `none of its apiGroups has`,
		deny("apiGroups: [app]"):                                                     `mean "apps"`,
		deny("apiGroups: [storage]"):                                                 `mean "storage.k8s.io"`,
		deny("users: [telemetry/agent]"):                                             `under serviceAccounts`,
		deny("resources: [widgets, routes, 'pod*', 'pods/*']"):                       "",
		deny("resources: [endpoints, customresourcedefinitions, deployments/scale]"): "",
		deny("apiGroups: [example.com], resources: [pod, nodes]"):                    "",
	})
}

func TestUnknownNamesByDiscovery(t *testing.T) {
	cluster := cold()
	cluster.Discovery = []*metav1.APIResourceList{
		{GroupVersion: "v1", APIResources: []metav1.APIResource{{Name: "nodes"}}},
		{GroupVersion: "example.com/v1", APIResources: []metav1.APIResource{{Name: "widgets", ShortNames: []string{"wi"}, Namespaced: true}}},
	}
	expectWarnings(t, cluster, map[string]string{
		deny("resources: [widget]"):                                  `mean "widgets"`,
		deny("resources: [wi]"):                                      `mean "widgets"`,
		deny("resources: [sprockets]"):                               `does not serve`,
		deny("resources: [nodes], namespaces: [a], verbs: [get]"):    `in no namespace`,
		deny("resources: [widgets]"):                                 "",
		deny("apiGroups: [cluster.x-k8s.io], resources: [machines]"): "",
	})
}

func TestRulesThatCanNeverAct(t *testing.T) {
	wide, narrow := "serviceAccounts: ['a/*'], verbs: [get, list]", "serviceAccounts: [a/b, 'a/c*'], verbs: [list], resources: [pods]"
	const spared = ", except: [{users: [x]}]"
	expectWarnings(t, cold(), map[string]string{
		deny(wide) + "|" + deny(narrow):                                             `^rule "r1" can never act: it is shadowed by rule "r0"`,
		limit(narrow, "per: rule, requests: 1, every: 1s") + "|" + deny(wide):       `^rule "r0" can never act: it is shadowed by rule "r1"`,
		deny(wide) + spared + "|" + deny(narrow) + spared:                           `shadowed`,
		deny("groups: ['system:serviceaccounts']") + "|" + deny(narrow):             `shadowed`,
		deny("verbs: [delete]") + "|" + deny("verbs: [deletecollection]"):           `shadowed`,
		deny("sourceCIDRs: [10.0.0.0/8]") + "|" + deny("sourceCIDRs: [10.0.0.0/9]"): `shadowed`,
		"match: {}, level: people|match: {" + narrow + "}, level: lowest":           `never set a level`,
		"match: {}, route: a|match: {" + narrow + "}, route: b":                     `never set a route`,
		deny(narrow) + ", except: [{" + wide + "}]":                                 `except\[0\] spares all`,
		deny("scope: cluster, namespaces: [a]"):                                     `names no namespace`,
		deny("scope: node, resources: [secrets]"):                                   `only pods`,
		deny("scope: cluster, verbs: [get]"):                                        `scope object`,
		deny("storm: true, verbs: [get]"):                                           ``,
		deny("minCost: 1s, verbs: [get]"):                                           ``,
		deny("force: true, verbs: [get]"):                                           `is forced`,

		deny(narrow) + "|" + deny(wide):                                                                           "",
		deny(wide) + spared + "|" + deny(narrow):                                                                  "",
		deny(wide) + ", observe: true|" + deny(narrow):                                                            "",
		deny("verbs: [list]") + "|" + deny("verbs: [watch]"):                                                      "",
		deny("resources: [pods]") + "|" + deny("resources: ['pods/*']"):                                           "",
		deny("resources: ['*']") + "|" + deny("users: [a]"):                                                       "",
		deny("storm: false") + "|" + deny("users: [a]"):                                                           "",
		deny("sourceCIDRs: [10.0.0.0/9]") + "|" + deny("sourceCIDRs: [10.0.0.0/8]"):                               "",
		limit("", "per: rule, requests: 1, every: 1s") + "|" + limit(narrow, "per: rule, requests: 1, every: 1s"): "",
	})
}

func TestWhatARuleMissesUntilTheAdviceIsTaken(t *testing.T) {
	for _, tt := range []struct{ rule, want, added string }{
		{"verbs: [create], resources: [secrets], names: [a]", "misses a create by POST", "verbs: [create], resources: [secrets], force: false"},
		{"verbs: [delete], resources: [nodes], names: [a]", `verbs: \[deletecollection\] and no names`, "verbs: [deletecollection], resources: [nodes]"},
		{"resources: [secrets], namespaces: [vault]", "misses a cluster-wide list", "resources: [secrets], scope: cluster"},
		{"verbs: [watch], namespaces: [vault]", "misses a cluster-wide list or watch", "verbs: [watch], scope: cluster"},
		{"verbs: [delete], resources: [pods]", "pods/eviction", "verbs: [create], resources: [pods/eviction]"},
		{"force: true, resources: [pods]", "pods/eviction", "force: true, resources: [pods/eviction]"},
	} {
		rule, added := deny("users: [a], "+tt.rule), deny("users: [a], "+tt.added)
		expectWarnings(t, cold(), map[string]string{rule: tt.want, rule + "|" + added: "", rule + "|" + added + ", observe: true": tt.want})
	}
	expectWarnings(t, cold(), map[string]string{
		deny("verbs: [create], resources: [pods/exec], names: [a]"):  "",
		deny("verbs: [list], namespaces: [a], scope: namespace"):     "",
		deny("verbs: [create, patch], resources: [secrets]"):         "",
		"match: {verbs: [delete], resources: [pods]}, level: people": "",
	})
}

// Unbounded, each of these takes about a minute, and no rollback can be made meanwhile.
func TestWarningsOfLongOverlappingRulesAreQuick(t *testing.T) {
	for _, last := range []string{"w", "w%d"} {
		p := parse(t, deny("apiGroups: [x.example]")+", except: [{users: [a]}]")
		for i := range 400 {
			m := &policy.Match{Verbs: []string{"create", "delete"}, APIGroups: []string{"x.example"}, Names: []string{"a"}}
			for j := range 150 {
				m.Resources = append(m.Resources, "v"+strconv.Itoa(j))
			}
			m.Resources = append(m.Resources, strings.Replace(last, "%d", strconv.Itoa(i), 1))
			p.Rules = append(p.Rules, policy.Rule{Name: "long" + strconv.Itoa(i), Match: m, Deny: new(policy.Deny)})
		}
		start := time.Now()
		if cold().warnings(compile(p.Rules)); time.Since(start) > 20*time.Second {
			t.Errorf("%s took %v", last, time.Since(start))
		}
	}
}
