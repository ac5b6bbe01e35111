package policy

import (
	"reflect"
	"regexp"
	"strings"
	"testing"
)

func sources(texts ...string) (all []Source) {
	for i, text := range texts {
		all = append(all, Source{Name: string(rune('a' + i)), Text: []byte(text)})
	}
	return all
}

func TestJoinKeepsOrderSettingsAndComments(t *testing.T) {
	first := "# About the first.\n" + header + `metadata: {name: first}
rules:
  # Why one.
  - name: one
    match: &who {users: ["no", "010"]} # Beside one.
    deny: {}
levels: [{name: people, share: 5, users: [a]}]
reviewCache: {ttl: 60s}
lockdown: {essentials: [*who]}
`
	second := header + `metadata: {name: second}
rules: [{name: two, match: &who {users: [b]}, deny: {}}]
levels: [{name: people, users: [a, b]}]
# Why a minute.
reviewCache: {ttl: 1m}
# The end.
`
	want, err := Decode([]byte(header + `metadata: {name: first}
rules: [{name: one, match: {users: ["no", "010"]}, deny: {}}, {name: two, match: {users: [b]}, deny: {}}]
levels: [{name: people, share: 5, users: [a, b]}]
reviewCache: {ttl: 60s}
lockdown: {essentials: [{users: ["no", "010"]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	for name, given := range map[string][]Source{
		"files":     sources(first, "\ufeff"+strings.ReplaceAll(second, "\n", "\r\n")),
		"documents": sources("---\n" + first + "---\n---\n" + second + "---\n"),
	} {
		got, document, err := Join(given...)
		stored, _ := Decode([]byte(document))
		if err != nil || !reflect.DeepEqual(got, want) || !reflect.DeepEqual(stored, want) {
			t.Fatalf("%s: %+v, %v\n%s", name, got, err, document)
		}
		for _, comment := range []string{"About the first", "Why one", "Beside one", "Why a minute", "The end"} {
			if strings.Count(document, "# "+comment) != 1 {
				t.Errorf("%s: want %q once in\n%s", name, comment, document)
			}
		}
	}
}

func TestJoinLeavesALoneDocumentAsItIs(t *testing.T) {
	text := "# ours\r\n---\r\n" + sample + "---\n# nothing more"
	if _, document, err := Join(sources(text)...); err != nil || document != text {
		t.Errorf("got %q, %v", document, err)
	}
}

func TestJoinReadsJSONValuesInARow(t *testing.T) {
	value := `{"apiVersion": "seawall.dev/v1alpha1", "kind": "Policy", "rules": [{"name": "X", "match": {}, "deny": {}}]}` + "\n"
	if p, _, err := Join(sources(strings.Replace(value, "X", "a", 1) + strings.Replace(value, "X", "b", 1))...); err != nil || len(p.Rules) != 2 {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestJoinNamesWhereAMistakeIs(t *testing.T) {
	for want, given := range map[string][]Source{
		`"pace-node-deletes" is in both a and b`:            sources(sample, sample),
		`both a, document 1 and a, document 2`:              sources(sample + "---\n" + sample),
		`storms.minClients is 3 in a, but 4 in b`:           sources(header+"storms: {minClients: 3}", header+"storms: {minClients: 4}"),
		`share of level people is 3 in a, but 4 in b`:       sources(header+"levels: [{name: people, share: 3}]", header+"levels: [{name: people, share: 4}]"),
		`level of user "u" is people in a, but lowest in b`: sources(header+"levels: [{name: people, users: [u]}]", header+"levels: [{name: lowest, users: [u]}]"),
		`^b: the policy is empty`:                           sources(sample, "# to do"),
		`^b, document 2: apiVersion`:                        sources(sample, header+"---\napiVersion: v1\nkind: ConfigMap"),
		`^a, document 2: yaml`:                              sources(sample + "---\n["),
		`^a: (yaml|line)`:                                   sources(sample + "...\n" + sample),
		`^a: line \d+: another document`:                    sources(strings.ReplaceAll(sample+"---\n"+sample, "\n", "\r")),
		`^b: the policy is larger`:                          sources(sample, strings.Repeat("#", MaxSize)),
	} {
		if _, _, err := Join(given...); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("got %v, want an error like %s", err, want)
		}
	}
}

// A setting that merge does not know would be dropped in silence.
func TestJoinKnowsEverySetting(t *testing.T) {
	full := header + `metadata: {name: a, labels: {a: b}, annotations: {a: b}}
rules: [{name: a, match: {}, deny: {}}]
levels: [{name: people, share: 1, users: [a], route: a}]
storms: {minClients: 2, minCostPerSecond: 1s, minReviewCostPerSecond: 1s, quietTime: 1s}
reviewCache: {ttl: 0s, staleFor: 1s}
lockdown: {essentials: [{users: [a]}], defaultEssentials: false, readmitOver: 1s}`
	p, _, err := Join(sources(header, full)...)
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range []reflect.Value{
		reflect.ValueOf(*p), reflect.ValueOf(p.Metadata), reflect.ValueOf(p.Levels[0]), reflect.ValueOf(p.Storms), reflect.ValueOf(p.ReviewCache), reflect.ValueOf(p.Lockdown),
	} {
		for field, value := range part.Fields() {
			if value.IsZero() {
				t.Errorf("%s.%s is lost", part.Type(), field.Name)
			}
		}
	}
}

func FuzzJoinedPoliciesAreStoredAsTheyAre(f *testing.F) {
	f.Add(sample, header+"# why\nstorms: {minClients: 3} # so\n")
	f.Add(header+"---\n"+sample, `{"apiVersion": "seawall.dev/v1alpha1", "kind": "Policy"}`)
	f.Fuzz(func(t *testing.T, a, b string) {
		p, document, err := Join(sources(a, b)...)
		if err != nil {
			return
		}
		if stored, err := Decode([]byte(document)); err != nil || !reflect.DeepEqual(stored.Rules, p.Rules) {
			t.Errorf("%q is stored as %+v, %v", document, stored, err)
		}
	})
}

func TestJoinReadsAnEmojiAsJSONEscapesIt(t *testing.T) {
	const settings = `{"apiVersion": "seawall.dev/v1alpha1", "kind": "Policy"}`
	const rules = `{"apiVersion": "seawall.dev/v1alpha1", "kind": "Policy",
		"rules": [{"name": "r", "match": {}, "deny": {"message": "\ud83d\uDE00 \\ud83d\\ude00"}}]}`
	for _, text := range []string{rules, settings + rules} {
		_, document, err := Join(sources(text)...)
		if err != nil {
			t.Fatal(err)
		}
		if stored, err := Decode([]byte(document)); err != nil || stored.Rules[0].Deny.Message != `😀 \ud83d\ude00` {
			t.Errorf("%v, for %s", err, document)
		}
	}
}
