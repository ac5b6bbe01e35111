package inspect

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/blocks"
	"seawall.dev/seawall/proxy/internal/stage/identity"
	"seawall.dev/seawall/proxy/internal/stage/parse"
	"seawall.dev/seawall/proxy/internal/stage/price"
	"seawall.dev/seawall/proxy/internal/stage/usage"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const agent = "system:serviceaccount:telemetry:agent"

func newInspector(t *testing.T, state store.State) *Inspector {
	t.Helper()
	levels := &identity.Levels{
		BreakGlassUsers: sets.New("on-call"), ControlPlaneUsers: sets.New("system:kube-scheduler"),
		Assigned: func() map[string]exchange.Level { return nil },
	}
	i := &Inspector{Gate: func() exchange.Gate { return exchange.Gate{} }, Levels: levels, Usage: usage.New(1<<10, time.Now), Blocks: blocks.New(levels.OfCaller, time.Now, prometheus.NewRegistry())}
	state.Policy = new(policy.Policy)
	if err := i.Blocks.Set(&state); err != nil {
		t.Fatal(err)
	}
	pricer := price.New(price.Config{SizeOf: func(schema.GroupResource) catalog.Size { return catalog.Size{} }, MaxEstimates: 16, Now: time.Now})
	i.Chain = chain.Chain{
		chain.Stage{Name: "parse", Note: parse.Describer{Catalog: stagetest.Catalog{}}.Describe}, chain.Stage{Name: "identity", Note: levels.Assign},
		chain.Stage{Name: "price", Note: pricer.Price}, chain.Stage{Name: "usage", Serve: i.Usage.Wrap}, chain.Stage{Name: "blocks", Check: i.Blocks.Check},
		chain.Stage{Name: "forward", Serve: func(exchange.Handler) exchange.Handler { return stagetest.Answer(http.StatusOK) }},
	}
	return i
}

func TestAWorkloadLearnsACostOnlyIfItMayAsk(t *testing.T) {
	blocked := store.State{Blocks: []store.Block{{Target: store.Target{Kind: store.User, Name: agent}, Expires: time.Now().Add(time.Hour)}}}
	for name, tt := range map[string]struct {
		state                 store.State
		allowed, asked, shown bool
	}{
		"allowed": {allowed: true, asked: true, shown: true}, "forbidden": {asked: true}, "blocked": {state: blocked, allowed: true},
	} {
		i, asked := newInspector(t, tt.state), false
		i.Chain = append(i.Chain, chain.Stage{Name: "rules", Note: func(req *exchange.Request) { req.Level = exchange.ControlPlane }})
		i.Authorizes = func(req *exchange.Request) bool {
			asked = true
			return tt.allowed && req.Level == exchange.Workloads
		}
		x, err := i.Explain(t.Context(), &policyv1.ExplainRequest{Path: "/api/v1/pods"}, &user.DefaultInfo{Name: agent})
		if err != nil || asked != tt.asked || (x.GetCost() != nil) != tt.shown || x.GetHeavy() != tt.shown {
			t.Errorf("%s: the apiserver was asked: %v; got %v, %v", name, asked, x, err)
		}
	}
}

func TestExplainNamesWhatIsWrongWithItsInput(t *testing.T) {
	for want, request := range map[string]*policyv1.ExplainRequest{
		"the path": {Path: "pods"}, "the method": {Path: "/api", Method: "list"}, "the source": {Path: "/api", Source: "node-1"},
	} {
		_, err := newInspector(t, store.State{}).Explain(t.Context(), request, nil)
		if grpcstatus.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v", request, err)
		}
	}
}

func TestABlocksImpactCountsClientsOnceAndSparesBreakGlass(t *testing.T) {
	i := newInspector(t, store.State{})
	for _, caller := range []*exchange.Caller{stagetest.Pod("telemetry", "agent", "a"), stagetest.Pod("telemetry", "agent", "b"), stagetest.User("on-call")} {
		for _, line := range []string{"GET /api/v1/pods", "GET /version"} {
			stagetest.Serve(i.Chain.Handler(), stagetest.Request(caller, line))
		}
	}
	for _, tt := range []struct {
		target     store.Target
		clients    uint32
		needsForce bool
	}{
		{store.Target{Kind: store.Namespace, Name: "telemetry"}, 2, false},
		{store.Target{Kind: store.User, Name: "*"}, 2, true},
		{store.Target{Kind: store.User, Name: "on-call"}, 0, false},
		{store.Target{Kind: store.User, Name: "system:kube-scheduler"}, 0, true},
		{store.Target{Kind: store.User, Name: "system:node:never-seen"}, 0, true},
	} {
		if impact, needsForce := i.BlockImpact(tt.target); impact.GetClients() != tt.clients || needsForce != tt.needsForce {
			t.Errorf("%v: %v, needs force: %v", tt.target, impact, needsForce)
		}
	}
}

func TestReplicasRowsAreSummedAndTheirStormsAreNot(t *testing.T) {
	top := func(rows ...string) *policyv1.TopResponse {
		top := &policyv1.TopResponse{Total: &policyv1.Usage{Cost: float64(len(rows))}, Storms: []*policyv1.Storm{{Workload: "a", Clients: 20}}}
		for _, workload := range rows {
			top.Usage = append(top.Usage, &policyv1.Usage{Workload: workload, Clients: 10, Cost: 1})
		}
		return top
	}
	got, want := top("a"), top("a", "b")
	merge(got, top("a", "b"))
	want.Total.Cost, want.Usage[0].Clients, want.Usage[0].Cost = 3, 20, 2
	if !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
