package e2e

import (
	"fmt"
	"net/http"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func TestLockdownRefusesOnlyInessentialWorkloads(t *testing.T) {
	t.Parallel()
	inEveryMode(t, testLockdown)
}

func testLockdown(t *testing.T, mode string) {
	s := startSeawall(t, shared, mode)
	operator, ordinary, essential := newCLI(s), newAccount(t, shared), newAccount(t, shared)
	grant(t, shared, ordinary.user, watchConfigMaps)
	grant(t, shared, ordinary.user, authorizationv1.ResourceAttributes{Verb: "create", Group: authorizationv1.GroupName, Resource: "subjectaccessreviews"})
	readmitOver := func(duration string) {
		operator.apply(t, fmt.Sprintf("lockdown: {readmitOver: %s, essentials: [{serviceAccounts: [%s]}]}", duration, essential.target()))
	}
	expectState := func(want policyv1.LockdownState) {
		t.Helper()
		if got := query(t, operator, "lockdown status", new(policyv1.GetLockdownResponse)).GetLockdown().GetState(); got != want {
			t.Fatalf("the state is %v, want %v", got, want)
		}
	}
	readmitOver("1h")
	workload, path := connect(t, s.Endpoint, ordinary.newPodToken(t)), configMapsPath(ordinary.namespace)+"?watch=true"
	watch := workload.watch(t, path)

	operator.run(t, "lockdown --reason etcd-is-full")
	expectState(policyv1.LockdownState_LOCKDOWN_STATE_ON)
	check(t, workload.do(t, discovery).isToldToWait("etcd-is-full"))
	check(t, workload.do(t, get(path)).isToldToWait("etcd-is-full"))
	workload.expect(t, http.StatusCreated, newQuestion())
	createConfigMap(t, shared, ordinary.namespace, "during", "")
	watch.expectAdded(t, "during")
	for who, c := range map[string]*client{
		"an essential of the policy": connect(t, s.Endpoint, essential.newPodToken(t)),
		"a built-in essential":       connect(t, s.Endpoint, newUser(t, shared, "system:serviceaccount:kube-system:cilium")),
		"a person":                   connect(t, s.Endpoint, sam),
		"a node":                     connect(t, s.Endpoint, newKubelet(t, shared, unique("node"))),
	} {
		if err := c.do(t, discovery).is(http.StatusOK); err != nil {
			t.Errorf("%s: %v", who, err)
		}
	}

	s.Kill()
	start(t, s)
	workload = connect(t, s.Endpoint, ordinary.newPodToken(t))
	check(t, workload.do(t, discovery).isToldToWait("etcd-is-full"))

	operator.run(t, "lockdown lift")
	expectState(policyv1.LockdownState_LOCKDOWN_STATE_READMITTING)
	// A client's turn is a matter of chance, but two in an hour's first seconds are not.
	if workload.do(t, discovery).code == http.StatusOK {
		workload = connect(t, s.Endpoint, ordinary.newPodToken(t))
	}
	check(t, workload.do(t, discovery).isToldToWait("gradually"))
	readmitOver("1s")
	workload.waitFor(t, http.StatusOK, discovery)
}
