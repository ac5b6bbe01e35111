package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

func deleteNode(name string) request {
	return request{method: http.MethodDelete, path: "/api/v1/nodes/" + name}
}

// expectLeft spends a budget of node deletes, which must have exactly that many left.
func expectLeft(t *testing.T, admin *client, left int) {
	t.Helper()
	for range left {
		admin.expect(t, http.StatusNotFound, deleteNode("absent"))
	}
	check(t, admin.do(t, deleteNode("absent")).isToldToWait("used up"))
}

// callersWithoutTheRight may not delete the node "absent", each for another reason.
// One is workload, which comes to own its namespace.
func callersWithoutTheRight(t *testing.T, s *controlplane.Seawall, workload account) (callers []func(context.Context, request) (response, error)) {
	t.Helper()
	ofOneNode, impersonator := unique("of-one-node"), unique("impersonator")
	_, err := shared.Client.RbacV1().RoleBindings(workload.namespace).Create(t.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "owner"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: workload.user}},
	}, metav1.CreateOptions{})
	check(t, err)
	grant(t, shared, ofOneNode, authorizationv1.ResourceAttributes{Verb: "delete", Resource: "nodes", Name: "another"})
	grant(t, shared, impersonator, authorizationv1.ResourceAttributes{Verb: "impersonate", Resource: "users"})
	type header = map[string]string
	asMaster := header{"Impersonate-User": "admin", "Impersonate-Group": "system:masters"}
	for _, caller := range []struct {
		id     controlplane.Identity
		header header
	}{
		{anonymous, nil},
		{anonymous, header{"Impersonate-Group": "dev"}},
		{anonymous, asMaster},
		{anonymous, header{"X-Remote-User": "admin", "X-Remote-Group": "system:masters"}},
		{controlplane.Identity{Token: "not-a-token"}, nil},
		{sam, nil},
		{sam, asMaster},
		{sam, header{"Impersonate-Uid": "1"}},
		{workload.newToken(t), nil},
		{workload.newToken(t), header{"Impersonate-Extra-Scopes": "all"}},
		{newKubelet(t, shared, "other"), nil},
		{newUser(t, shared, ofOneNode), nil},
		{newUser(t, shared, impersonator), header{"Impersonate-User": "nobody"}},
		{newUser(t, shared, impersonator), asMaster}, // it may not claim the group
		{newUser(t, shared, unique("master"), "system:masters"), header{"Impersonate-User": "nobody"}},
		{newUser(t, shared, unique("master"), "system:masters"), header{"Impersonate-User": workload.user}},
		{newUser(t, shared, unique("master"), "system:masters"), header{"Impersonate-Group": "system:masters"}},
	} {
		for _, over := range protocols {
			c := connectOver(t, over, s.Endpoint, caller.id)
			callers = append(callers, func(ctx context.Context, r request) (response, error) { return c.try(ctx, r.withAll(caller.header)) })
		}
	}
	return callers
}

func TestCallersWithoutTheRightLeaveASharedBudgetUntouched(t *testing.T) {
	attempts, budget := sized(1000, 10_000), sized(40, 200)
	s := startSeawall(t, shared)
	newCLI(s).apply(t, fmt.Sprintf(`rules: [{name: brake, match: {verbs: [delete], resources: [nodes, namespaces]}, limit: {per: rule, requests: %d, every: 720h}}]`, budget))
	tenant := newAccount(t, shared)
	callers, admin := callersWithoutTheRight(t, s, tenant), connect(t, s.Endpoint, shared.Admin)
	forms := []request{
		deleteNode("absent"), deleteNode("absent?timeout=1ns"), deleteNode("absent?timeout=soon"), deleteNode("absent?dryRun=All"), deleteNode("absent/"),
		deleteNode("absent?gracePeriodSeconds=never"), {method: http.MethodDelete, path: "/api/v1/nodes"}, {method: http.MethodDelete, path: "/apis/example.org/v7/nodes/absent"},
		request{method: http.MethodDelete, path: "/api/v1/nodes/absent", body: []byte("{"), chunked: true}.with("Content-Type", "text/plain"),
		deleteNode("absent").with("Accept", "text/html"), {method: http.MethodDelete, path: "/api/v1/namespaces/" + tenant.namespace + "/nodes/absent"},
		{method: http.MethodDelete, path: "/apis/apps/v1/namespaces/" + tenant.namespace + "/nodes/absent"},
		{method: http.MethodDelete, path: "/api/v1/namespaces/" + tenant.namespace + "/namespaces/default"},
	}

	// The administrator spends all but the last one meanwhile, so that at the end any hold would show.
	var mu sync.Mutex
	answers, spent, every := map[int]int{}, 0, attempts/budget
	inParallel(attempts, 12, func(i int) {
		if i%every == 0 && i/every < budget-1 {
			if got, err := admin.try(t.Context(), deleteNode("absent")); err != nil || got.code != http.StatusNotFound {
				t.Errorf("an administrator's delete got %s, %v", got, err)
			}
			mu.Lock()
			spent++
			mu.Unlock()
		}
		random, patience := rand.New(rand.NewPCG(12, uint64(i))), patience
		if random.IntN(10) == 0 {
			patience = time.Duration(random.IntN(5000)) * time.Microsecond // it leaves before the answer
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		got, _ := callers[random.IntN(len(callers))](ctx, forms[random.IntN(len(forms))])
		mu.Lock()
		defer mu.Unlock()
		answers[got.code]++
	})
	t.Logf("%d attempts got %v, beside %d deletes of an administrator", attempts, answers, spent)
	if answers[http.StatusForbidden] < attempts/3 || answers[http.StatusTooManyRequests] > 0 {
		t.Errorf("the attempts got %v, want the apiserver's own answers", answers)
	}
	expectLeft(t, admin, budget-spent)
}

func TestAnAuthorizedImpersonatorSpendsASharedBudget(t *testing.T) {
	t.Parallel()
	s, impersonator, deleter := startSeawall(t, shared, shippedPolicy(t, "remediation-brake.yaml")), unique("impersonator"), unique("deleter")
	grant(t, shared, impersonator, authorizationv1.ResourceAttributes{Verb: "impersonate", Resource: "users", Name: deleter})
	grant(t, shared, deleter, authorizationv1.ResourceAttributes{Verb: "delete", Resource: "nodes"})
	connect(t, s.Endpoint, newUser(t, shared, impersonator)).expect(t, http.StatusNotFound, deleteNode("absent").with("Impersonate-User", deleter))
	expectLeft(t, connect(t, s.Endpoint, shared.Admin), 4)
}

func TestADryRunIsFreeOnlyWhereTheApiserverHonoursIt(t *testing.T) {
	t.Parallel()
	s, namespace := startSeawall(t, shared), newNamespace(t, shared)
	newCLI(s).apply(t, `rules: [{name: once, match: {levels: [people], verbs: [create]}, limit: {per: rule, requests: 1, every: 24h}}]`)
	admin, trial := connect(t, s.Endpoint, shared.Admin), postConfigMap(namespace, "c")
	trial.path += "?dryRun=All"
	mint := post("/api/v1/namespaces/"+namespace+"/serviceaccounts/default/token?dryRun=All", runtime.ContentTypeJSON, []byte("{}"))
	for _, r := range []request{trial, trial, mint} {
		admin.expect(t, http.StatusCreated, r)
	}
	check(t, admin.do(t, mint).isToldToWait("used up"))
}

func TestNeitherAnOutageNorACrashChangesTheBrake(t *testing.T) {
	t.Parallel()
	cp := startControlPlane(t, controlplane.Options{})
	s := startSeawall(t, cp, shippedPolicy(t, "remediation-brake.yaml"), "--upstream-ramp=0", "--review-cache-ttl=10m")
	admin := connect(t, s.Endpoint, cp.Admin)
	admin.expect(t, http.StatusNotFound, deleteNode("absent"))

	cp.APIServers[0].Kill()
	waitForMetric(t, s, "seawall_upstream_ready", nil, 0)
	for range 10 {
		admin.expect(t, http.StatusServiceUnavailable, deleteNode("absent")) // its authorization is remembered
		admin.expect(t, http.StatusServiceUnavailable, deleteNode("other"))
	}
	check(t, cp.APIServers[0].Start(t.Context()))
	waitForMetric(t, s, "seawall_upstream_ready", nil, 1)
	admin.expect(t, http.StatusNotFound, deleteNode("absent"))

	s.Kill()
	start(t, s)
	expectLeft(t, connect(t, s.Endpoint, cp.Admin), 3)
	check(t, s.Stop())
	start(t, s)
	expectLeft(t, connect(t, s.Endpoint, cp.Admin), 0)
}
