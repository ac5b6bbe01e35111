package policy

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

const header = "apiVersion: seawall.dev/v1alpha1\nkind: Policy\n"

const sample = header + `rules:
  - name: agents-read-their-own-node
    match:
      serviceAccounts: ["telemetry/*"]
      verbs: [list]            # every load
      resources: [pods]
      scope: cluster
    deny:
      message: Add fieldSelector=spec.nodeName=<your node>.
  - name: pace-node-deletes
    match:
      verbs: [delete]
      resources: [nodes]
    limit: {per: rule, requests: 5, every: 10m}
`

func TestEveryWayOfSavingGivesTheSamePolicy(t *testing.T) {
	want := &Policy{APIVersion: APIVersion, Kind: Kind, Rules: []Rule{{
		Name:  "agents-read-their-own-node",
		Match: &Match{ServiceAccounts: []string{"telemetry/*"}, Verbs: []string{"list"}, Resources: []string{"pods"}, Scope: "cluster"},
		Deny:  &Deny{Message: "Add fieldSelector=spec.nodeName=<your node>."},
	}, {
		Name:  "pace-node-deletes",
		Match: &Match{Verbs: []string{"delete"}, Resources: []string{"nodes"}},
		Limit: &Limit{Per: PerRule, Requests: new(5), Every: "10m"},
	}}}
	asJSON, _ := json.MarshalIndent(want, "", "\t")
	for name, text := range map[string]string{
		"clean":            sample,
		"BOM and CRLF":     "\ufeff---\r\n" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":           "\xff\xfe" + strings.Join(strings.Split(sample, ""), "\x00") + "\x00",
		"markers":          "# ours\n---\n" + sample + "---\n# nothing more\n",
		"no final newline": strings.TrimSpace(sample),
		"JSON with tabs":   "\ufeff" + string(asJSON),
	} {
		if got, err := Decode([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestErrorsNameTheFieldAndTheFix(t *testing.T) {
	rule := func(fields string) string { return header + "rules: [{name: r, " + fields + "}]" }
	match := func(fields string) string { return rule("deny: {}, match: {" + fields + "}") }
	limit := func(fields string) string { return rule("match: {}, limit: {" + fields + "}") }
	for text, want := range map[string]string{
		"":                             `empty`,
		"- a":                          `policy: .*mapping`,
		sample + "---\n" + sample:      `more than one document`,
		sample + "kind: Policy":        `"kind" already`,
		strings.Repeat("#", MaxSize+1): `larger than`,
		"apiVersion: v1\nkind: Policy": `apiVersion: .*seawall.dev/v1alpha1`,
		header + "spec: {}":            `policy: .*"spec".*rules`,
		header + "rules:":              `rules: .*no value`,
		"a: &a " + strings.Repeat("x", 1<<18) + "\nb: [" + strings.Repeat("*a,", 1<<16) + "]": `aliases`,
		"a: &a [*a]": `aliases`,
		rule("match: {}, deny: {}, except: [{}]"):            `except\[0\]: .*spare every request`,
		match("resources: [/exec]"):                          `pods/exec`,
		match("verb: [get]"):                                 `rules\[0\].match: .*"verb".*did you mean "verbs"`,
		match("Users: [a]"):                                  `did you mean "users"`,
		match("verbs: get"):                                  `match.verbs: .*want a list`,
		match("verbs: [LIST]"):                               `verbs\[0\]: .*did you mean "list"`,
		match("users: []"):                                   `match.users: .*empty`,
		match("users: "):                                     `match.users: .*no value`,
		match(`users: ["a "]`):                               `users\[0\]: .*space`,
		match(`scope: ""`):                                   `match.scope: .*no value`,
		match("namespaces: [no]"):                            `namespaces\[0\]: .*quotes`,
		match("serviceAccounts: [agent]"):                    `NAMESPACE/NAME`,
		match("resources: [Pod]"):                            `lower-case plural`,
		match("apiGroups: [apps/v1]"):                        `without its version`,
		match("sourceCIDRs: [192.0.2.7]"):                    `sourceCIDRs\[0\]: .*/32`,
		match("minCost: 5"):                                  `minCost: .*unit`,
		match("nonResourcePaths: [/a], names: [b]"):          `two rules`,
		header + "levels: [{name: workload}]":                `levels\[0\].name: .*did you mean "workloads"`,
		header + "levels: [{name: break-glass, users: [a]}]": `--break-glass-users`,
		header + `levels: [{name: people, users: ["a*"]}]`:   `users\[0\]: .*exact`,
		header + "levels: [{name: people, share: 0}]":        `share: .*1 and 1000`,
		header + "storms: {minClients: 1}":                   `storms.minClients: .*between 2`,
		header + "reviewCache: {ttl: 2h}":                    `reviewCache.ttl: .*0s to 1h`,
		header + "lockdown: {essentials: [{}]}":              `essentials\[0\]: .*spare every request`,
		header + "lockdown: {essentials: [{storm: false}]}":  `essentials\[0\]: .*before storm`,
		rule("match: {}, route: Reserved"):                   `route: .*lower-case`,
		rule("deny: {}"):                                     `rules\[0\].match: .*match: \{\}`,
		rule("match: {}"):                                    `add deny, limit, level or route`,
		rule("match: {}, level: break-glass"):                `level: .*use one of`,
		rule("match: {}, deny: {}, level: people"):           `two rules`,
		limit("per: pod, requests: 1, every: 1s"):            `limit.per: .*client`,
		limit("per: rule, every: 1s"):                        `requests or cost`,
		limit("per: rule, requests: 1, every: 1d"):           `limit.every: .*unit`,
		limit("per: rule, requests: 1.5, every: 1s"):         `limit.requests: .*whole number`,
		header + "rules: [{name: a, match: {}, deny: {}}, {name: a, match: {}, deny: {}}]": `rules\[1\].name: Duplicate`,
	} {
		if _, err := Decode([]byte(text)); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("%.150q: %v, want an error like %s", text, err, want)
		}
	}
}

func TestPoliciesInTheManualAreValid(t *testing.T) {
	for _, page := range []string{"guides/policy.md", "reference/api.md", "reference/policy.md"} {
		manual, err := os.ReadFile(filepath.Join("..", "docs", page))
		examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1)
		if err != nil || len(examples) == 0 {
			t.Fatalf("found %d examples in %s: %v", len(examples), page, err)
		}
		for _, example := range examples {
			if _, err := Decode(example[1]); err != nil {
				t.Errorf("%s\n%v", example[1], err)
			}
		}
	}
}

func FuzzDecodedPoliciesWorkAndSurviveSaving(f *testing.F) {
	f.Add([]byte(sample))
	f.Add([]byte(header + `rules: [{name: a, match: {sourceCIDRs: ["::1/8"], storm: true}, except: [{users: ["*"]}], level: lowest}]`))
	f.Add([]byte(header + `levels: [{name: people, share: 5, users: [a]}]
storms: {minClients: 3}
reviewCache: {ttl: 0s}
lockdown: {essentials: [{users: [a]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		p, err := Decode(text)
		if err != nil {
			return
		}
		saved, _ := json.Marshal(p)
		again, err := Decode(saved)
		if err != nil {
			t.Fatalf("%s does not load: %v", saved, err)
		}
		r := &Request{User: "u", Verb: "get", Resource: "pods"}
		if got, want := mustMatcher(t, again).AppendMatches(nil, r), mustMatcher(t, p).AppendMatches(nil, r); !reflect.DeepEqual(got, want) {
			t.Errorf("matches %v after saving, %v before", got, want)
		}
	})
}
