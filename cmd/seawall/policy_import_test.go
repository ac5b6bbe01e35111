package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"seawall.dev/seawall/policy"
)

const tunedFlows = `apiVersion: v1
kind: List
items:
- kind: PriorityLevelConfiguration
  metadata: {name: operators}
  spec: {type: Exempt}
- kind: FlowSchema
  metadata: {name: list-pods}
  spec:
    matchingPrecedence: 8000
    priorityLevelConfiguration: {name: catch-all}
    distinguisherMethod: {type: ByNamespace}
    rules:
    - subjects: [{kind: Group, group: {name: "system:authenticated"}}]
      resourceRules: [{verbs: [list], apiGroups: [""], resources: [pods], namespaces: ["*"], clusterScope: true}]
- kind: FlowSchema
  metadata: {name: db.operator}
  spec:
    priorityLevelConfiguration: {name: operators}
    rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: db, name: "*"}}, {kind: User, user: {name: "a*\nrules: []"}}]
      resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: [db]}]
      nonResourceRules: [{verbs: [get], nonResourceURLs: [/metrics]}]
- kind: FlowSchema
  metadata: {name: dangling}
  spec: {priorityLevelConfiguration: {name: gone}}
- kind: FlowSchema
  metadata: {name: service-accounts, annotations: {apf.kubernetes.io/autoupdate-spec: "true"}}
  spec: {priorityLevelConfiguration: {name: workload-low}}
`

func TestImportKeepsPrioritiesAndTellsWhatItCannot(t *testing.T) {
	printed, stderr, status := runOffline(t, tunedFlows, "policy", "import", "-f", "-")
	imported, err := policy.Decode([]byte(printed))
	if status != 0 || err != nil || !strings.Contains(stderr, "Rules: 3. Kubernetes' defaults skipped: 1.") {
		t.Fatalf("status %d, %v, %s\n%s", status, err, stderr, printed)
	}
	for _, lost := range []string{"list-pods: fairness by namespace", "dangling: left out", "db.operator: being exempt", "whose * a rule would read"} {
		if !strings.Contains(printed, lost) {
			t.Errorf("%q is not in:\n%s", lost, printed)
		}
	}
	var got []string
	for _, rule := range imported.Rules {
		got = append(got, rule.Name+" "+rule.Level+" "+strings.Join(rule.Match.ServiceAccounts, "")+strings.Join(rule.Match.Users, ""))
	}
	if want := "db-operator control-plane db/*, db-operator-2 control-plane db/*, list-pods lowest "; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
	// Kubernetes' own schemas take administrators and kube-system first, and other accounts later.
	if spared := imported.Rules[2].Except; len(spared) != 5 || spared[1].Groups[0] != "system:masters" || spared[2].ServiceAccounts[0] != "kube-system/*" {
		t.Errorf("the exceptions are %+v", spared)
	}
	late, _, _ := runOffline(t, strings.Replace(tunedFlows, "8000", "9500", 1), "policy", "import", "-f", "-")
	if !strings.Contains(late, "system:serviceaccounts") {
		t.Errorf("a schema after service-accounts takes them:\n%s", late)
	}
	if _, stderr, status := runOffline(t, printed, "policy", "validate", "--offline", "--strict", "-f", "-"); status != 0 {
		t.Errorf("%s\n%s", stderr, printed)
	}
	if saved, _, _ := runOffline(t, "\ufeff---\r\n"+strings.ReplaceAll(tunedFlows, "\n", "\r\n")+"---\r\n# the end", "policy", "import", "-f", "-"); saved != printed {
		t.Errorf("saved on Windows, it gives:\n%s", saved)
	}
}

func flowSchema(name, level string, precedence int, subject, rule string) string {
	return fmt.Sprintf(`---
kind: FlowSchema
metadata: {name: %s}
spec:
  matchingPrecedence: %d
  priorityLevelConfiguration: {name: %s}
  rules: [{subjects: [%s], resourceRules: [{%s, namespaces: ["*"], clusterScope: true}]}]
`, name, precedence, level, subject, rule)
}

const (
	agentSubject    = "{kind: ServiceAccount, serviceAccount: {namespace: apps, name: agent}}"
	everyAppSubject = `{kind: ServiceAccount, serviceAccount: {namespace: apps, name: "*"}}`
	everyResource   = `verbs: ["*"], apiGroups: ["*"], resources: ["*"]`
)

// importFlows returns what is printed, and the level that it gives a request of an account in apps.
func importFlows(t *testing.T, flows string) (printed string, levelOf func(account string, request policy.Request) string) {
	t.Helper()
	printed, stderr, status := runOffline(t, flows, "policy", "import", "-f", "-")
	imported, err := policy.Decode([]byte(printed))
	if status != 0 || err != nil {
		t.Fatalf("status %d, %v, %s\n%s", status, err, stderr, printed)
	}
	if _, stderr, status := runOffline(t, printed, "policy", "validate", "--offline", "--strict", "-f", "-"); status != 0 {
		t.Errorf("%s\n%s", stderr, printed)
	}
	matcher, err := policy.NewMatcher(imported)
	if err != nil {
		t.Fatal(err)
	}
	return printed, func(account string, request policy.Request) string {
		request.User, request.Level = "system:serviceaccount:apps:"+account, "workloads"
		if matches := matcher.AppendMatches(nil, &request); len(matches) > 0 {
			return imported.Rules[matches[0]].Level
		}
		return ""
	}
}

var listPods = policy.Request{Verb: "list", Resource: "pods", Namespace: "apps"}

func TestImportedRulesTakeTheSchemasNamespaces(t *testing.T) {
	for where, want := range map[string][]string{
		`clusterScope: true`:                     {""},
		`namespaces: ["*"]`:                      {"apps", "other"},
		`namespaces: [apps]`:                     {"apps"},
		`namespaces: [apps], clusterScope: true`: {"", "apps"},
		`namespaces: ["*"], clusterScope: true`:  {"", "apps", "other"},
	} {
		schema := flowSchema("reviews", "exempt", 100, agentSubject, `verbs: [create], apiGroups: ["*"], resources: ["*"]`)
		printed, levelOf := importFlows(t, strings.Replace(schema, `namespaces: ["*"], clusterScope: true`, where, 1))
		raised := slices.DeleteFunc([]string{"", "apps", "other"}, func(namespace string) bool {
			return levelOf("agent", policy.Request{Verb: "create", Resource: "reviews", Namespace: namespace}) == ""
		})
		if !slices.Equal(raised, want) {
			t.Errorf("%s raises %q, want %q:\n%s", where, raised, want, printed)
		}
	}
}

func TestImportedSharesMoveNobody(t *testing.T) {
	for limited, shares := range map[string]int{
		"": 30, "nominalConcurrencyShares: 0": 0, "nominalConcurrencyShares: 10": 10, "nominalConcurrencyShares: 20": 20,
		"nominalConcurrencyShares: 500": 500, "assuredConcurrencyShares: 7": 7,
	} {
		printed, levelOf := importFlows(t, "kind: PriorityLevelConfiguration\nmetadata: {name: own}\nspec: {type: Limited, limited: {"+limited+"}}\n"+
			flowSchema("agent", "own", 500, agentSubject, everyResource)+flowSchema("apps", "catch-all", 600, everyAppSubject, everyResource))
		// The later schema never sees the agent's requests.
		if agent, other := levelOf("agent", listPods), levelOf("other", listPods); agent != "" || other != "lowest" {
			t.Errorf("with {%s}, the agent is put in %q and others in %q", limited, agent, other)
		}
		if want := fmt.Sprintf("own: its %d shares", shares); !strings.Contains(printed, want) {
			t.Errorf("%q is not in:\n%s", want, printed)
		}
	}
}

func TestNoImportedRuleMovesALeaderLeaseOrAStorm(t *testing.T) {
	for priority, want := range map[string]string{
		"exempt": "control-plane", "leader-election": "control-plane", "global-default": "people", "workload-low": "workloads", "catch-all": "lowest",
	} {
		_, levelOf := importFlows(t, flowSchema("agent", priority, 600, agentSubject, everyResource)+
			flowSchema("leases", priority, 500, agentSubject, "verbs: [get, update], apiGroups: [coordination.k8s.io], resources: [leases]"))
		if got := levelOf("agent", listPods); got != want {
			t.Errorf("%s became %q, want %q", priority, got, want)
		}
		unmoved := []policy.Request{{Verb: "list", Resource: "pods", Namespace: "apps", Storm: true}}
		for _, verb := range []string{"get", "create", "update", "patch"} {
			unmoved = append(unmoved, policy.Request{Verb: verb, APIGroup: "coordination.k8s.io", Resource: "leases", Namespace: "apps"})
		}
		for _, request := range unmoved {
			if got := levelOf("agent", request); got != "" {
				t.Errorf("%s puts %+v in %s", priority, request, got)
			}
		}
	}
}

func TestImportNamesWhatIsWrong(t *testing.T) {
	for input, complaint := range map[string]string{
		"":                                   "there is no FlowSchema",
		"NAME PRIORITYLEVEL\nexempt exempt":  "no Kubernetes object",
		"kind: Pod":                          `the kind "Pod"`,
		"kind: FlowSchema\nspec: {rules: 1}": "cannot unmarshal number",
		strings.Repeat("#", 9<<20):           "larger than 8 MiB",
	} {
		if _, stderr, status := runOffline(t, input, "policy", "import", "-f", "-"); status != 1 || !strings.Contains(stderr, complaint) {
			t.Errorf("%.40q gave the status %d and %q, want %q", input, status, stderr, complaint)
		}
	}
}
