package rules

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

type rig struct {
	*Enforcer
	t   *testing.T
	set *Set
	// forbidding has the apiserver say that it would forbid every request.
	forbidding bool
	authorized func(*exchange.Request) (bool, *status.Refusal)
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t}
	r.authorized = func(*exchange.Request) (bool, *status.Refusal) { return !r.forbidding, nil }
	r.Enforcer = New(Config{Current: func() *Set { return r.set }, MaxClients: 1 << 10, Now: time.Now}, prometheus.NewRegistry())
	return r
}

func (r *rig) load(text []byte, err error) *rig {
	var p *policy.Policy
	if err == nil {
		p, err = policy.Decode(text)
	}
	if err == nil {
		r.set, err = NewSet(p, 1, []string{exchange.DefaultGroup, "reserved", "bulk"})
	}
	if err != nil {
		r.t.Fatal(err)
	}
	return r
}

func (r *rig) rules(rules ...string) *rig {
	return r.load([]byte("apiVersion: seawall.dev/v1alpha1\nkind: Policy\nrules: ["+strings.Join(rules, ",")+"]"), nil)
}

func (r *rig) example(name string) *rig {
	return r.load(os.ReadFile(filepath.Join("..", "..", "..", "..", "deploy", "policies", name)))
}

func (r *rig) steps() chain.Chain {
	return chain.Chain{{Name: "rules", Note: r.RouteExempt, Check: r.Check, Serve: r.Collector(r.authorized)}}
}

func (r *rig) Wrap(next exchange.Handler) exchange.Handler {
	return r.steps()[0].Wrap(next)
}

func (r *rig) send(req *exchange.Request) int {
	return stagetest.Serve(r.Wrap(stagetest.Answer(http.StatusOK)), req).Code
}

// admitted counts how many of 100 such requests pass, when the apiserver answers code.
func (r *rig) admitted(caller *exchange.Caller, line string, cost time.Duration, code int) (n int) {
	for range 100 {
		if stagetest.Serve(r.Wrap(stagetest.Answer(code)), stagetest.Priced(caller, line, cost)).Code == code {
			n++
		}
	}
	return n
}

var (
	person     = stagetest.User("admin", "system:masters")
	agent      = stagetest.Pod("telemetry", "agent", "a")
	controller = stagetest.Pod("remediation", "checker", "a")
)

func TestFirstDenyAndFirstLevelWinAndObservedRulesStandAside(t *testing.T) {
	r := newRig(t).rules(
		`{name: watched, observe: true, match: {}, deny: {}}`,
		`{name: tried, observe: true, match: {}, level: lowest}`,
		`{name: raise, match: {groups: ["system:authenticated"]}, level: control-plane}`,
		`{name: lower, match: {}, level: lowest}`,
		`{name: first, match: {storm: true}, deny: {message: "Stop."}}`,
		`{name: second, match: {storm: true}, deny: {}}`,
	)
	req := stagetest.Request(person, "GET /api")
	if got := r.send(req); got != http.StatusOK || req.Level != exchange.ControlPlane || fmt.Sprint(req.Spared) != "[rule-level]" || req.ObservedRule.Rule != "watched" {
		t.Errorf("got %d at %v, spared %v", got, req.Level, req.Spared)
	}
	for name, tt := range map[string]struct {
		change func(*exchange.Request)
		want   string
	}{
		"a storm":     {func(*exchange.Request) {}, `rule \"first\" denies this request. Stop.`},
		"observing":   {func(req *exchange.Request) { req.Gate.Observing = true }, ""},
		"break-glass": {func(req *exchange.Request) { req.Level, req.CallerLevel = exchange.BreakGlass, exchange.BreakGlass }, ""},
	} {
		req := stagetest.Request(person, "GET /api")
		req.Storming = true
		tt.change(req)
		if got := stagetest.Serve(r.Wrap(stagetest.Answer(http.StatusOK)), req); (got.Code == 403) != (tt.want != "") || !strings.Contains(got.Body.String(), tt.want) {
			t.Errorf("%s: %d %s", name, got.Code, got.Body)
		}
	}
}

func TestWhoSharesABudget(t *testing.T) {
	for per, want := range map[string][3]int{"client": {5, 5, 5}, "workload": {5, 0, 5}, "rule": {5, 0, 0}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t).rules(`{name: r, match: {}, limit: {requests: 5, every: 1m, per: ` + per + `}}`)
			for i, caller := range []*exchange.Caller{agent, stagetest.Pod("telemetry", "agent", "b"), person} {
				if got := r.admitted(caller, "GET /api", 0, http.StatusOK); got != want[i] {
					t.Errorf("per %s, caller %d: %d admitted, want %d", per, i, got, want[i])
				}
			}
		})
	}
}

func TestAllLimitsApplyAndARefusedRequestSpendsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).rules(
			`{name: all, match: {}, limit: {per: rule, requests: 10, every: 1h}}`,
			`{name: agents, match: {levels: [workloads]}, limit: {per: rule, requests: 3, every: 1h}}`,
			`{name: none, match: {users: [banned]}, limit: {per: client, requests: 0, every: 1s}}`,
		)
		got := [3]int{r.admitted(agent, "GET /api", 0, 200), r.admitted(stagetest.User("banned"), "GET /api", 0, 200), r.admitted(person, "GET /api", 0, 200)}
		if got != [3]int{3, 0, 7} {
			t.Errorf("admitted %v, want 3, 0 and 7", got)
		}
	})
}

func TestTelemetryExample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, scraper := newRig(t).example("telemetry.yaml"), stagetest.Pod("monitoring", "prometheus", "a")
		for _, tt := range []struct {
			caller *exchange.Caller
			target string
			cost   time.Duration
			want   int
		}{
			{agent, "/api/v1/pods", time.Millisecond, 0},
			{agent, "/api/v1/pods?watch=1", time.Millisecond, 0},
			{agent, "/api/v1/pods?watch=1&resourceVersion=7", 0, 100},
			{agent, "/api/v1/pods?fieldSelector=spec.nodeName=n", time.Millisecond, 100},
			{agent, "/apis/apps/v1/replicasets", time.Second, 0},
			{agent, "/api/v1/namespaces", time.Millisecond, 100},
			{person, "/api/v1/pods", time.Second, 100},
			{scraper, "/api/v1/pods", 500 * time.Millisecond, 20},
			{scraper, "/api/v1/pods", time.Hour, 1}, // dearer than the budget, yet not shut out
		} {
			if got := r.admitted(tt.caller, "GET "+tt.target, tt.cost, http.StatusOK); got != tt.want {
				t.Errorf("%s, %s: %d admitted, want %d", tt.caller.User.Name, tt.target, got, tt.want)
			}
			time.Sleep(2 * time.Minute)
		}
	})
}

func TestRemediationBrakeExample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const node, machine = "DELETE /api/v1/nodes/n", "DELETE /apis/cluster.x-k8s.io/v1beta2/namespaces/a/machines/m"
		r := newRig(t)
		for _, step := range []struct {
			name, line string
			pause      time.Duration
			code, want int
		}{
			{"forbidden deletes cost nothing", node, 0, http.StatusForbidden, 100},
			{"nor do dry runs", node + "?dryRun=All", 0, http.StatusOK, 100},
			{"the budget", node, 0, http.StatusOK, 5},
			{"a reload refills nothing", node, 0, http.StatusOK, 0},
			{"machines have their own", machine, 0, http.StatusOK, 5},
			{"it comes back evenly", node, 4*time.Minute + time.Second, http.StatusOK, 2},
			{"no collection", "DELETE /api/v1/nodes", time.Hour, http.StatusOK, 0},
		} {
			time.Sleep(step.pause)
			if got := r.example("remediation-brake.yaml").admitted(controller, step.line, 0, step.code); got != step.want {
				t.Errorf("%s: %d admitted, want %d", step.name, got, step.want)
			}
		}
		// The apiserver ignores the query of a delete that has a body.
		for i := range 6 {
			req := stagetest.Request(controller, node+"?dryRun=All")
			if req.Payload = []byte("{}"); (r.send(req) == http.StatusOK) != (i < 5) {
				t.Errorf("delete %d that only looks like a dry run got %d", i, req.Status)
			}
		}
	})
}

func TestFencingExample(t *testing.T) {
	const pod = "/api/v1/namespaces/a/pods/p"
	protobuf, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	encode := func(object runtime.Object, apiVersion, kind string) string {
		object.GetObjectKind().SetGroupVersionKind((&metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}).GroupVersionKind())
		encoded, _ := runtime.Encode(protobuf.Serializer, object)
		return string(encoded)
	}
	r := newRig(t).example("fencing.yaml")
	for _, tt := range []struct {
		line, contentType, body string
		denied                  bool
	}{
		{"DELETE /api/v1/nodes/n", "", "", true},
		{"DELETE /api/v1/nodes", "", "", true},
		{"DELETE /apis/storage.k8s.io/v1/volumeattachments/v", "", "", true},
		{"DELETE " + pod, "", "", false},
		{"DELETE " + pod + "?gracePeriodSeconds=0", "", "", true},
		{"DELETE /api/v1/namespaces/a/pods?gracePeriodSeconds=0", "", "", true},
		{"DELETE " + pod + "?gracePeriodSeconds=30", "", `{"gracePeriodSeconds":0}`, true},
		{"DELETE " + pod + "?gracePeriodSeconds=0", "", `{"kind":"DeleteOptions","apiVersion":"meta.k8s.io/v1"}`, false},
		{"DELETE " + pod, "", `{"gracePeriodSeconds":0,"GracePeriodSeconds":30}`, true},
		{"DELETE " + pod, runtime.ContentTypeYAML, "gracePeriodSeconds: 0", true},
		{"DELETE " + pod, runtime.ContentTypeProtobuf, encode(metav1.NewDeleteOptions(0), "v1", "DeleteOptions"), true},
		{"DELETE " + pod, runtime.ContentTypeProtobuf, encode(metav1.NewDeleteOptions(30), "v1", "DeleteOptions"), false},
		{"DELETE " + pod, runtime.ContentTypeCBOR, "\xa0", true},
		{"POST " + pod + "/eviction", "", `{"kind":"Eviction","apiVersion":"policy/v1beta1","deleteOptions":{"gracePeriodSeconds":0}}`, true},
		{"POST " + pod + "/eviction", "", `{"kind":"Eviction","apiVersion":"policy/v1","deleteOptions":null}`, false},
		{"POST " + pod + "/eviction", runtime.ContentTypeProtobuf, encode(&policyv1.Eviction{DeleteOptions: metav1.NewDeleteOptions(0)}, "policy/v1", "Eviction"), true},
		{"POST " + pod + "/eviction", runtime.ContentTypeProtobuf, encode(&policyv1.Eviction{}, "policy/v1", "Eviction"), false},
	} {
		for caller, denied := range map[*exchange.Caller]bool{person: tt.denied, controller: false, stagetest.Node("n"): false} {
			req := stagetest.Request(caller, tt.line)
			req.Header.Set("Content-Type", tt.contentType)
			req.Payload = []byte(tt.body)
			if got := r.send(req); (got == http.StatusForbidden) != denied {
				t.Errorf("%s, %s %q: %d", caller.User.Name, tt.line, tt.body, got)
			}
		}
	}
}

func TestSelectorsAndAggregatedWatchesDoNotGetPastARule(t *testing.T) {
	r := newRig(t).rules(`{name: named, match: {names: [cp-1]}, deny: {}}`, `{name: loads, match: {verbs: [list]}, deny: {}}`)
	for _, line := range []string{"DELETE /api/v1/nodes?fieldSelector=metadata.name=cp-1", "GET /apis/metrics.k8s.io/v1beta1/pods?watch=true"} {
		if got := r.send(stagetest.Request(person, line)); got != http.StatusForbidden {
			t.Errorf("%s got %d", line, got)
		}
	}
}

func TestPlacingSpendsNothingAndCountsARefusal(t *testing.T) {
	r := newRig(t).rules(`{name: once, match: {}, limit: {per: client, requests: 1, every: 720h}, route: bulk}`)
	req := stagetest.Request(agent, "PUT /api/v1/nodes/n")
	if r.Place(req) != nil || req.Group != "bulk" || r.send(stagetest.Request(agent, "GET /api")) != http.StatusOK {
		t.Fatalf("placing went to %s, or spent the budget", req.Group)
	}
	if r.Place(req) == nil || testutil.ToFloat64(r.actions.WithLabelValues("once", "limit", "enforce")) != 1 {
		t.Error("the refusal is missing or uncounted")
	}
}

func TestOnlyAcceptedWritesSpendALimitInBytes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, per := range []string{"client", "workload"} {
			r := newRig(t).rules(`{name: bytes, match: {}, limit: {per: ` + per + `, bytes: 10k, every: 1h}}`)
			send := func(line string, code int) int {
				req := stagetest.Request(agent, line)
				req.Payload = make([]byte, 4000)
				return stagetest.Serve(r.Wrap(stagetest.Answer(code)), req).Code
			}
			const create = "POST /api/v1/namespaces/a/configmaps"
			for i, step := range []struct {
				line         string
				answer, want int
			}{
				{create, 409, 409}, {create, 422, 422}, {create, 500, 500}, {create + "?dryRun=All", 201, 201},
				{create, 201, 201}, {create, 201, 201}, {create, 201, 429},
				{"GET /api/v1/pods", 200, 200}, {"DELETE /api/v1/namespaces/a/configmaps/c", 200, 200},
			} {
				if got := send(step.line, step.answer); got != step.want {
					t.Errorf("per %s, step %d got %d, want %d", per, i, got, step.want)
				}
			}
		}
	})
}
