package inspect

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/stage/mirror"
)

type fixedCopies []copies.Status

func (c fixedCopies) Statuses() []copies.Status     { return c }
func (fixedCopies) Memory() (reserved, share int64) { return 1, 2 }

var podsInJSON = copies.Key{Resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"}}

func TestAWorkloadLearnsOfACopyOnlyIfItMayReadAllOfIt(t *testing.T) {
	workload := &user.DefaultInfo{Name: agent}
	blocked := store.State{Blocks: []store.Block{{Target: store.Target{Kind: store.User, Name: agent}, Expires: time.Now().Add(time.Hour)}}}
	for name, tt := range map[string]struct {
		asker                      user.Info
		path                       string
		state                      store.State
		allowed                    bool
		reason, copyShown, problem bool
	}{
		"administrator": {path: "/api/v1/namespaces/a/pods", reason: true, copyShown: true, problem: true},
		"allowed":       {asker: workload, path: "/api/v1/pods", allowed: true, reason: true, copyShown: true},
		"one namespace": {asker: workload, path: "/api/v1/namespaces/a/pods", allowed: true, reason: true},
		"one node":      {asker: workload, path: "/api/v1/pods?fieldSelector=spec.nodeName=n", allowed: true, reason: true},
		"one label":     {asker: workload, path: "/api/v1/pods?labelSelector=a=b", allowed: true, reason: true},
		"forbidden":     {asker: workload, path: "/api/v1/pods", reason: true},
		"blocked":       {asker: workload, path: "/api/v1/pods", state: blocked, allowed: true},
	} {
		i := newInspector(t, tt.state)
		i.Chain = append(i.Chain, chain.Stage{Name: "mirror", Note: func(req *exchange.Request) { req.Mirror, req.Explanation.MirrorReason = "no-copy", "words" }})
		i.Authorizes = func(*exchange.Request) bool { return tt.allowed }
		i.CopyKey = func(*exchange.Request) (copies.Key, bool) { return podsInJSON, true }
		i.Copies = fixedCopies{{State: copies.Open}, {Key: podsInJSON, State: copies.Failed, Problem: "cp-1 is away"}}
		x, err := i.Explain(t.Context(), &policyv1.ExplainRequest{Path: tt.path}, tt.asker)
		if c := x.GetMirrorCopy(); err != nil || (x.GetMirrorReason() != "") != tt.reason || (c != nil) != tt.copyShown || (c.GetProblem() != "") != tt.problem {
			t.Errorf("%s: got %v, %v", name, x, err)
		}
	}
}

func TestACopysProblemIsBoundedAndValidText(t *testing.T) {
	i := &Inspector{Gate: func() exchange.Gate { return exchange.Gate{} }, Copies: fixedCopies{{Key: podsInJSON, State: copies.Failed, Problem: "\xff\xff" + strings.Repeat("形", 1<<20)}}}
	if encoded, err := proto.Marshal(i.ownMirror()[0]); err != nil || len(encoded) > 512 {
		t.Errorf("%d bytes, %v", len(encoded), err)
	}
}

func TestReplicasResultsAreSummedAndTheirCopiesAreNot(t *testing.T) {
	top := func(replica string, results ...*policyv1.MirrorResult) *policyv1.TopResponse {
		return &policyv1.TopResponse{Total: new(policyv1.Usage), Usage: []*policyv1.Usage{{MirrorResults: results}}, Mirrors: []*policyv1.Mirror{{Replica: replica}}}
	}
	got := top("a", &policyv1.MirrorResult{Result: "served", RequestsPerSecond: 1, Watches: 1})
	merge(got, top("b", &policyv1.MirrorResult{Result: "served", RequestsPerSecond: 2, Watches: 2}, &policyv1.MirrorResult{Result: "no-copy", Watches: 4}))
	merge(got, &policyv1.TopResponse{Usage: []*policyv1.Usage{{}}}) // from a replica whose mirror is off
	presentResults(got.Usage[0])

	want := top("a", &policyv1.MirrorResult{Result: "no-copy", Meaning: mirror.Meaning("no-copy"), Watches: 4},
		&policyv1.MirrorResult{Result: "served", Meaning: mirror.Meaning(exchange.Mirrored), RequestsPerSecond: 3, Watches: 3})
	if want.Mirrors = append(want.Mirrors, &policyv1.Mirror{Replica: "b"}); !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
