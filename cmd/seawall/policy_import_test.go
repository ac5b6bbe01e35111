package main

import (
	"strings"
	"testing"

	"seawall.dev/seawall/policy"
)

const tunedFlows = `apiVersion: v1
kind: List
items:
- kind: PriorityLevelConfiguration
  metadata: {name: scrapers}
  spec: {type: Limited, limited: {nominalConcurrencyShares: 5}}
- kind: PriorityLevelConfiguration
  metadata: {name: operators}
  spec: {type: Limited, limited: {}}
- kind: FlowSchema
  metadata: {name: list-pods}
  spec:
    matchingPrecedence: 8000
    priorityLevelConfiguration: {name: scrapers}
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
	for _, lost := range []string{"list-pods: fairness by namespace", "dangling: left out", "scrapers: seats, queues", "whose * a rule would read"} {
		if !strings.Contains(printed, lost) {
			t.Errorf("%q is not in:\n%s", lost, printed)
		}
	}
	var got []string
	for _, rule := range imported.Rules {
		got = append(got, rule.Name+" "+rule.Level+" "+strings.Join(rule.Match.ServiceAccounts, "")+strings.Join(rule.Match.Users, ""))
	}
	if want := "db-operator people db/*, db-operator-2 people db/*, list-pods lowest "; strings.Join(got, ", ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
	// Kubernetes' own schemas take administrators and kube-system first, and other accounts later.
	if spared := imported.Rules[2].Except; len(spared) != 3 || spared[1].Groups[0] != "system:masters" || spared[2].ServiceAccounts[0] != "kube-system/*" {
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
