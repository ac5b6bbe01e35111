package proxy

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const explainedPolicy = `
levels:
  - {name: break-glass, route: reserved}
  - {name: people, users: [promoted], route: reserved}
storms: {minClients: 3, minCostPerSecond: 5ms}
rules:
  - {name: tried, match: {verbs: [get]}, deny: {}, observe: true}
  - {name: fence, match: {force: true}, deny: {message: No force.}}
  - {name: no-storms-of-people, match: {storm: true, levels: [people]}, deny: {}}
  - {name: brake, match: {verbs: [delete]}, limit: {per: rule, requests: 3, every: 5s}}
  - {name: costly, match: {minCost: 5ms, users: [alice]}, limit: {per: workload, cost: 100ms, every: 5s}}
  - {name: each, match: {resources: [secrets]}, limit: {per: client, requests: 1, every: 20s}}
  - {name: demote, match: {resources: [events]}, level: lowest}
  - {name: pin, match: {resources: [nodes]}, route: default}
`

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func generateCall(random *rand.Rand) call {
	c := call{
		user:   pick(random, agent, agent, agent, "alice", "alice", "promoted", breakGlassUser, "system:kube-scheduler", ""),
		client: random.IntN(4),
		line: pick(random,
			"GET /api/v1/pods", "GET /api/v1/pods", "GET /api/v1/pods", "GET /api/v1/pods?limit=500&continue=next",
			"GET /api/v1/pods?fieldSelector=spec.nodeName=n", "GET /api/v1/namespaces/a/secrets/s", "GET /api/v1/nodes/n", "GET /readyz", "GET /version",
			"GET /api/v1/namespaces/a/events?watch=1&resourceVersion=5", "POST /api/v1/namespaces/a/events",
			"PUT /apis/coordination.k8s.io/v1/namespaces/a/leases/l", "DELETE /api/v1/nodes/n", "DELETE /api/v1/namespaces/a/pods/p?gracePeriodSeconds=0"),
	}
	if strings.HasPrefix(c.line, "DELETE") && random.IntN(3) == 0 {
		c.body = fmt.Sprintf(`{"gracePeriodSeconds": %d}`, random.IntN(2))
	}
	return c
}

func TestExplainAgreesWithTheChain(t *testing.T) {
	verdicts := map[exchange.Reason]policyv1.Verdict{
		"": policyv1.Verdict_VERDICT_ADMITTED, "block": policyv1.Verdict_VERDICT_BLOCKED, "lockdown": policyv1.Verdict_VERDICT_LOCKED_DOWN,
		"rule-deny": policyv1.Verdict_VERDICT_DENIED, "rule-limit": policyv1.Verdict_VERDICT_LIMITED, "client-rate": policyv1.Verdict_VERDICT_LIMITED,
	}
	r := newRig(t, func(r *rig, c *Config) {
		c.ClientQPS, c.ClientBurst = 0.5, 3
		c.UpstreamGroups = []string{"reserved=" + r.upstream.start(t).URL}
	})
	r.apply(explainedPolicy)
	random, refusals, storming := rand.New(rand.NewPCG(1, 2)), map[exchange.Reason]int{}, 0
	for i := range 1000 {
		r.advance(time.Duration(random.IntN(200)) * time.Millisecond)
		r.parts.storms.Judge()
		switch i {
		case 200, 400:
			r.block(pick(random, agent, "alice", "*"), 10*time.Second)
		case 600:
			check(t, r.state.StartLockdown(store.Lockdown{Reason: "testing", Ends: r.now().Add(10 * time.Second)}))
		}

		c := generateCall(random)
		x := r.explain(c)
		if again := r.explain(c); !proto.Equal(x, again) {
			t.Fatalf("%+v: explaining changed %v to %v", c, x, again)
		}
		req, response := r.send(c)
		refusals[req.Refusal]++
		if req.Storming {
			storming++
		}
		var told metav1.Status
		if req.Refusal != "" {
			check(t, json.Unmarshal(response.Body.Bytes(), &told))
		}
		if x.GetVerdict() != verdicts[req.Refusal] || x.GetMessage() != told.Message || x.GetShape() != req.Shape().String() {
			t.Fatalf("%+v: refused for %q with %q, but explained as %v", c, req.Refusal, told.Message, x)
		}
		if req.Refusal == "" && (x.GetLevel() != req.Level.String() || x.GetUpstreamGroup() != req.Group || x.GetStorm() != req.Storming) {
			t.Fatalf("%+v: placed as %+v, but explained as %v", c, req.Placement, x)
		}
	}
	if len(refusals) != len(verdicts) || storming == 0 {
		t.Errorf("the requests leave something out: %v, and %d in a storm", refusals, storming)
	}
}
