package policy

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

func mustMatcher(t testing.TB, p *Policy) *Matcher {
	t.Helper()
	m, err := NewMatcher(p)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func agentList() *Request {
	return &Request{
		User: "system:serviceaccount:telemetry:agent", Groups: []string{"system:serviceaccounts", "system:authenticated"},
		Level: "workloads", UserAgent: "collector/1.2 (linux)", Source: netip.MustParseAddr("192.0.2.7"),
		Verb: "list", Resource: "pods", Scope: "cluster", LabelSelectorKeys: []string{"app"}, Cost: 300 * time.Millisecond,
	}
}

func TestWhatMatches(t *testing.T) {
	for _, tt := range []struct {
		change     func(*Request)
		fit, unfit []string
	}{
		{func(*Request) {}, []string{
			``, `serviceAccounts: ["tele*/*"]`, `users: [other], groups: ["system:serviceaccounts"]`, `apiGroups: [""]`, `resources: ["*"]`,
			`resources: ["pods/*"]`, `userAgents: ["collector/*"]`, `sourceCIDRs: [192.0.2.0/24]`, `minCost: 300ms`, `storm: false`,
			`labelSelectorKeys: [app]`, `levels: [workloads], verbs: [get, list], scope: cluster`,
		}, []string{
			`serviceAccounts: ["*/other"]`, `users: [agent]`, `verbs: [watch]`, `apiGroups: [apps]`, `resources: [pods/log]`, `namespaces: ["*"]`,
			`names: ["*"]`, `nonResourcePaths: ["*"]`, `userAgents: [collector]`, `sourceCIDRs: ["::/0"]`, `minCost: 1s`, `storm: true`,
			`force: true`, `fieldSelectorKeys: ["*"]`, `scope: node`, `levels: [people]`, `verbs: [list], resources: [nodes]`,
		}},
		{func(r *Request) { r.Verb, r.Replays = "watch", true }, []string{`verbs: [list]`, `verbs: [watch]`}, nil},
		{func(r *Request) { r.Verb = "watch" }, []string{`verbs: [watch]`}, []string{`verbs: [list]`}},
		{func(r *Request) { r.Verb = "deletecollection" }, []string{`verbs: [delete]`}, nil},
		{func(r *Request) { r.Subresource = "exec" }, []string{`resources: ["*"]`, `resources: ["*/exec"]`}, []string{`resources: [pods]`}},
		{func(r *Request) { *r = Request{Verb: "get", Path: "/apis/"} }, []string{`nonResourcePaths: [/apis]`}, nil},
		{func(r *Request) { r.User = "telemetry/agent" }, nil, []string{`serviceAccounts: ["*/*"]`}},
		{func(r *Request) { *r = Request{Verb: "get", Path: "/metrics/slis"} }, []string{``, `nonResourcePaths: ["/metrics*"]`}, []string{`resources: ["*"]`, `apiGroups: [""]`}},
	} {
		r := agentList()
		tt.change(r)
		for _, match := range slices.Concat(tt.fit, tt.unfit) {
			p, err := Decode(fmt.Appendf(nil, "%srules: [{name: match, deny: {}, match: {%s}}, {name: except, deny: {}, match: {}, except: [{%s}]}]",
				header, match, cmp.Or(match, `verbs: ["*"]`)))
			if err != nil {
				t.Fatal(err)
			}
			want := "except"
			if slices.Contains(tt.fit, match) {
				want = "match"
			}
			if got := mustMatcher(t, p).AppendMatches(nil, r); len(got) != 1 || p.Rules[got[0]].Name != want {
				t.Errorf("{%s} on %+v: rules %v, want only %q", match, r, got, want)
			}
		}
	}
}

func TestGlobAgreesWithARegexp(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	random := func(alphabet string) string {
		text := make([]byte, rng.IntN(7))
		for i := range text {
			text[i] = alphabet[rng.IntN(len(alphabet))]
		}
		return string(text)
	}
	for range 5000 {
		pattern, text := random("ab*"), random("ab")
		if want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(text); glob(pattern, text) != want {
			t.Fatalf("glob(%q, %q) = %v", pattern, text, !want)
		}
	}
}

// randomPolicy draws each field from n values, and leaves some out or wild.
func randomPolicy(rng *rand.Rand, rules, n int) *Policy {
	some := func(format string) []string {
		switch rng.IntN(8) {
		case 0, 1, 2:
			return nil
		case 3:
			return []string{fmt.Sprintf(format, fmt.Sprint(rng.IntN(n), "*"))}
		case 4:
			return []string{"*" + fmt.Sprintf(format, rng.IntN(n))[1:]}
		default:
			return []string{fmt.Sprintf(format, rng.IntN(n)), fmt.Sprintf(format, rng.IntN(n))}
		}
	}
	p := &Policy{APIVersion: APIVersion, Kind: Kind}
	for i := range rules {
		match := &Match{Resources: some("r%v"), Namespaces: some("n%v"), UserAgents: some("agent/%v")}
		if rng.IntN(4) == 0 {
			match.SourceCIDRs = []string{fmt.Sprintf("192.0.2.%d/%d", rng.IntN(n), 24+rng.IntN(9)), "2001:db8::/64"}
		}
		switch rng.IntN(3) {
		case 0:
			match.Users = some("system:serviceaccount:n%v:a")
		case 1:
			match.Groups = some("g%v")
		default:
			match.ServiceAccounts = some("n%v/*")
		}
		if rng.IntN(4) > 0 {
			match.Verbs = []string{verbs[rng.IntN(len(verbs))]}
		}
		p.Rules = append(p.Rules, Rule{Name: fmt.Sprint("rule-", i), Match: match, Deny: &Deny{}})
	}
	return p
}

func randomRequest(rng *rand.Rand, n int) *Request {
	return &Request{
		User: fmt.Sprintf("system:serviceaccount:n%d:a", rng.IntN(n)), Groups: []string{"all", fmt.Sprint("g", rng.IntN(n))},
		UserAgent: fmt.Sprint("agent/", rng.IntN(n)), Source: netip.AddrFrom4([4]byte{192, 0, 2, byte(rng.IntN(n))}),
		Verb: verbs[rng.IntN(len(verbs)-1)], Replays: rng.IntN(8) == 0,
		Resource: fmt.Sprint("r", rng.IntN(n)), Namespace: fmt.Sprint("n", rng.IntN(n)),
	}
}

func TestIndexesNeverHideARule(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	m := mustMatcher(t, randomPolicy(rng, maxRules, 12))
	for range 200 {
		r := randomRequest(rng, 12)
		var want []int
		for i := range m.rules {
			if m.rules[i].fits(r) {
				want = append(want, i)
			}
		}
		if got := m.AppendMatches(nil, r); len(want) == 0 || !slices.Equal(got, want) {
			t.Fatalf("%+v matches %v, want %v", r, got, want)
		}
	}
}

func TestMatchingDoesNotAllocate(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 3))
	m, r, room := mustMatcher(t, randomPolicy(rng, 1000, 100)), randomRequest(rng, 100), make([]int, 0, 1000)
	if allocations := testing.AllocsPerRun(20, func() { m.AppendMatches(room, r) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestWhatFavoursACallerFitsOnlyAllThatItDoes(t *testing.T) {
	p, err := Decode([]byte(`apiVersion: seawall.dev/v1alpha1
kind: Policy
rules:
  - {name: creates, match: {verbs: [create]}, deny: {}}
  - {name: read-only, match: {}, except: [{verbs: [get, list]}], deny: {}}
  - {name: by-app, match: {labelSelectorKeys: [app]}, deny: {}}
  - {name: not-by-app, match: {}, except: [{labelSelectorKeys: [app]}], deny: {}}
  - {name: raise-by-app, match: {labelSelectorKeys: [app]}, level: people}
  - {name: raise-gets, match: {verbs: [get]}, level: people}
  - {name: spared-creates, match: {verbs: [create]}, except: [{verbs: [create]}], deny: {}}
  - {name: route-by-app, match: {labelSelectorKeys: [app]}, level: people, route: bulk}
`))
	if err != nil {
		t.Fatal(err)
	}
	matcher, _ := NewMatcher(p)
	app := []string{"app"}
	for _, tt := range []struct {
		request Request
		want    []int
	}{
		{Request{Verb: "get"}, []int{3, 5}},
		{Request{Verb: "get", Creates: true}, []int{0, 1, 3}},
		{Request{Verb: "list", LabelSelectorKeys: app}, []int{2, 4, 7}},
		{Request{Verb: "list", LabelSelectorKeys: app, NegatedLabelKeys: app}, []int{2, 3, 7}},
	} {
		if got := matcher.AppendMatches(nil, &tt.request); !slices.Equal(got, tt.want) {
			t.Errorf("%+v fits %v, want %v", tt.request, got, tt.want)
		}
	}
}
