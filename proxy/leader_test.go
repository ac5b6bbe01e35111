package proxy

import (
	"testing"
	"time"

	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/exchange"
)

func TestALeaderLeaseYieldsOnlyToOperators(t *testing.T) {
	for name, tt := range map[string]struct {
		prepare func(*rig)
		refusal exchange.Reason
		level   exchange.Level
	}{
		"its own storm": {func(r *rig) {
			r.apply("storms: {minCostPerSecond: 10ms}")
			r.storm(agent)
			r.await("the client's rate", func() bool {
				req, _ := r.send(call{user: agent, line: lightGet})
				return req.Refusal == "client-rate"
			})
		}, "", exchange.Heartbeats},
		"a block": {func(r *rig) { r.block(agent, time.Hour) }, "block", exchange.Workloads},
		"a lockdown": {func(r *rig) {
			check(t, r.state.StartLockdown(store.Lockdown{Reason: "testing"}))
		}, "lockdown", exchange.Workloads},
		"a rule that spares heartbeats": {func(r *rig) {
			r.apply("rules: [{name: all, match: {}, except: [{levels: [heartbeats, control-plane]}], deny: {}}]")
		}, "rule-deny", exchange.Workloads},
		"a rule's level": {func(r *rig) {
			r.apply("rules: [{name: low, match: {levels: [workloads]}, level: lowest}]")
		}, "", exchange.Lowest},
	} {
		r := newRig(t, func(_ *rig, c *Config) { c.ClientQPS, c.ClientBurst = 200, 10 })
		tt.prepare(r)
		req, _ := r.send(call{user: agent, line: "PUT /apis/coordination.k8s.io/v1/namespaces/a/leases/l", body: "{}"})
		if req.Refusal != tt.refusal || req.Level != tt.level {
			t.Errorf("under %s it was refused for %q at level %v, want %q at %v", name, req.Refusal, req.Level, tt.refusal, tt.level)
		}
	}
}
