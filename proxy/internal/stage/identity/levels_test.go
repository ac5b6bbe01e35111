package identity

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestLevels(t *testing.T) {
	const (
		lease  = "PUT /apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n"
		leases = "GET /apis/coordination.k8s.io/v1/leases"
	)
	levels := Levels{BreakGlassUsers: sets.New("on-call"), ControlPlaneUsers: sets.New("system:kube-scheduler"), Assigned: assigned(map[string]exchange.Level{
		"agent": exchange.Workloads, "operator": exchange.ControlPlane, "on-call": exchange.Lowest,
	})}
	groupByToken := stagetest.User("u", breakGlassGroup)
	groupByToken.By = exchange.Token
	for _, tt := range []struct {
		caller *exchange.Caller
		line   string
		want   exchange.Level
	}{
		{stagetest.User("u", breakGlassGroup), leases, exchange.BreakGlass},
		{stagetest.User("on-call"), leases, exchange.BreakGlass},
		{groupByToken, leases, exchange.People},
		{stagetest.Node("n"), lease, exchange.Heartbeats},
		{stagetest.Node("n"), leases, exchange.ControlPlane},
		{stagetest.User("system:kube-scheduler"), lease, exchange.Heartbeats},
		{stagetest.User("system:node:outside-the-group"), lease, exchange.People},
		{stagetest.User("system:bootstrap:abcdef", bootstrapGroup), lease, exchange.ControlPlane},
		{stagetest.User("admin", "system:masters"), lease, exchange.People},
		{stagetest.Pod("kube-system", "log-agent", "p"), lease, exchange.Workloads},
		{exchange.Nobody, lease, exchange.Lowest},
		{stagetest.User("agent", "system:masters"), lease, exchange.Workloads},
		{stagetest.User("operator"), lease, exchange.Heartbeats},
	} {
		if got, _ := levels.Of(stagetest.Request(tt.caller, tt.line)); got != tt.want {
			t.Errorf("%+v, %s: %v, want %v", tt.caller.User, tt.line, got, tt.want)
		}
	}
}

func assigned(users map[string]exchange.Level) func() map[string]exchange.Level {
	return func() map[string]exchange.Level { return users }
}
