package blocks

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const list = "GET /api/v1/pods"

var agent = stagetest.Pod("telemetry", "agent", "a")

func enforcing(t *testing.T, state store.State) *Enforcer {
	t.Helper()
	e := New(func(c *exchange.Caller) (exchange.Level, string) { return stagetest.Request(c, list).Level, "" }, time.Now, prometheus.NewRegistry())
	if state.Policy == nil {
		state.Policy = new(policy.Policy)
	}
	if err := e.Set(&state); err != nil {
		t.Fatal(err)
	}
	return e
}

func blocking(t *testing.T, kind store.Kind, name string, force bool) *Enforcer {
	return enforcing(t, store.State{Blocks: []store.Block{{Target: store.Target{Kind: kind, Name: name}, Expires: time.Now().Add(time.Hour), Force: force}}})
}

func (e *Enforcer) refuses(req *exchange.Request) bool {
	return stagetest.Serve(chain.Stage{Name: "blocks", Check: e.Check}.Wrap(stagetest.Answer(http.StatusOK)), req).Code == http.StatusTooManyRequests
}

func TestWhomABlockHits(t *testing.T) {
	node := stagetest.Node("n")
	for _, tt := range []struct {
		kind             store.Kind
		name             string
		force            bool
		caller           *exchange.Caller
		requests, review bool
	}{
		{store.ServiceAccount, "telemetry/agent", false, agent, true, true},
		{store.ServiceAccount, "telemetry/other", false, agent, false, false},
		{store.Namespace, "telemetry", false, agent, true, true},
		{store.Namespace, "tele", false, agent, false, false},
		{store.Group, "system:masters", false, stagetest.User("admin", "system:masters"), true, true},
		{store.UserAgent, "*", false, agent, true, false},
		{store.Source, "192.0.2.0/24", false, agent, true, false},
		{store.User, "*", false, node, false, false},
		{store.User, "*", true, node, true, true},
	} {
		e := blocking(t, tt.kind, tt.name, tt.force)
		if requests, review := e.refuses(stagetest.Request(tt.caller, list)), e.About(tt.caller) != nil; requests != tt.requests || review != tt.review {
			t.Errorf("%+v: its requests are refused: %v, reviews about it: %v", tt, requests, review)
		}
	}
}

func TestABlockSparesBreakGlassAndProbesAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := blocking(t, store.User, "*", true)
		breakGlass := stagetest.Request(agent, list)
		breakGlass.CallerLevel = exchange.BreakGlass
		if e.refuses(breakGlass) || e.refuses(stagetest.Request(agent, "GET /readyz")) {
			t.Error("one of them was refused")
		}
		if time.Sleep(time.Hour - 1); !e.refuses(stagetest.Request(agent, list)) {
			t.Error("it ended early")
		}
		if time.Sleep(time.Nanosecond); e.refuses(stagetest.Request(agent, list)) || e.About(agent) != nil {
			t.Error("it outlasts its expiry")
		}
	})
}

func TestWhomALockdownSpares(t *testing.T) {
	own := policy.Lockdown{Essentials: []policy.Match{{ServiceAccounts: []string{"telemetry/*"}, Resources: []string{"leases"}}}}
	network := stagetest.Pod("kube-system", "cilium", "a")
	for _, tt := range []struct {
		given   policy.Lockdown
		caller  *exchange.Caller
		line    string
		refused bool
	}{
		{own, agent, list, true},
		{own, agent, "PUT /apis/coordination.k8s.io/v1/namespaces/telemetry/leases/l", false},
		{own, agent, "POST /apis/authentication.k8s.io/v1/tokenreviews", false},
		{own, network, list, false},
		{own, stagetest.Pod("telemetry", "cilium", "a"), list, true},
		{own, stagetest.User("admin"), list, false},
		{own, stagetest.Node("n"), list, false},
		{policy.Lockdown{DefaultEssentials: new(false)}, network, list, true},
	} {
		e := enforcing(t, store.State{Policy: &policy.Policy{Lockdown: tt.given}, Lockdown: store.Lockdown{Reason: "overload"}})
		if got := e.refuses(stagetest.Request(tt.caller, tt.line)); got != tt.refused {
			t.Errorf("%s by %s: refused is %v", tt.line, tt.caller.User.Name, got)
		}
	}
}

func TestReadmissionIsEvenAndFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const clients = 1000
		e, admitted := enforcing(t, store.State{Lockdown: store.Lockdown{Reason: "overload", Ends: time.Now()}}), map[int]bool{}
		for quarter := range 5 {
			for i := range clients {
				if !e.refuses(stagetest.Request(stagetest.Pod("telemetry", "agent", fmt.Sprint(i)), list)) {
					admitted[i] = true
				} else if admitted[i] || quarter == 4 {
					t.Fatalf("client %d is refused after %d quarters", i, quarter)
				}
			}
			if off := len(admitted) - quarter*clients/4; off < -50 || off > 50 {
				t.Errorf("%d are admitted after %d quarters", len(admitted), quarter)
			}
			time.Sleep(15 * time.Second)
		}
	})
}

func TestALockdownRefusesADemotedWorkload(t *testing.T) {
	req := stagetest.Request(agent, list)
	req.CallerLevel = exchange.Lowest
	if e := enforcing(t, store.State{Lockdown: store.Lockdown{Reason: "overload"}}); !e.refuses(req) || !e.LocksOut(req.Sender()) {
		t.Error("it passes")
	}
}
