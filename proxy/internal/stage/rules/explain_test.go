package rules

import (
	"net/http"
	"testing"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const routing = `apiVersion: seawall.dev/v1alpha1
kind: Policy
levels:
  - {name: break-glass, route: reserved}
  - {name: workloads, route: bulk}
rules:
  - {name: tried, match: {}, route: reserved, level: people, observe: true}
  - {name: gone, match: {}, route: removed}
  - {name: secrets, match: {resources: [secrets]}, route: default}
  - {name: later, match: {resources: [secrets]}, route: reserved}
  - {name: demote, match: {resources: [events]}, level: lowest}
  - {name: once, match: {resources: [nodes]}, limit: {per: rule, requests: 1, every: 1h}}
  - {name: never, match: {verbs: [delete]}, deny: {}}
`

func TestRoutesAndExplanationsAgreeWithWhatHappens(t *testing.T) {
	r := newRig(t).load([]byte(routing), nil)
	for _, tt := range []struct {
		level       exchange.Level
		line, group string
		code        int
	}{
		{exchange.People, "GET /api/v1/nodes/n", "default", http.StatusOK},
		{exchange.People, "GET /api/v1/nodes/n", "default", http.StatusTooManyRequests},
		{exchange.People, "DELETE /api/v1/nodes/n", "default", http.StatusForbidden},
		{exchange.BreakGlass, "DELETE /api/v1/nodes/n", "reserved", http.StatusOK},
		{exchange.Workloads, "GET /version", "bulk", http.StatusOK},
		{exchange.Workloads, "GET /api/v1/namespaces/a/secrets/s", "default", http.StatusOK},
		{exchange.Workloads, "GET /api/v1/namespaces/a/events/e", "bulk", http.StatusOK},
	} {
		described, sent := stagetest.Request(agent, tt.line), stagetest.Request(agent, tt.line)
		described.Level, described.CallerLevel, sent.Level, sent.CallerLevel = tt.level, tt.level, tt.level, tt.level
		foretold := http.StatusOK
		if refusal := r.steps().Explain(described, new(exchange.Explanation)); refusal != nil {
			foretold = refusal.Code
		}
		if code := r.send(sent); code != tt.code || foretold != tt.code || sent.Group != tt.group || described.Group != tt.group || described.Level != sent.Level {
			t.Errorf("%+v: got %d at %s, explained as %d at %s", tt, code, sent.Group, foretold, described.Group)
		}
	}
}
