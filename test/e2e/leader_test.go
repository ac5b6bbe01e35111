package e2e

import (
	"fmt"
	"net/http"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestALeaderRenewsWhileItsAccountIsThrottled(t *testing.T) {
	// No token returns to a client's bucket within the test.
	const burst, standbyReads = 10, 300
	s := startSeawall(t, shared, "--client-qps=0.001", fmt.Sprint("--client-burst=", burst))
	operator := newAccount(t, shared)
	grant(t, shared, operator.user, authorizationv1.ResourceAttributes{Verb: "*", Group: "coordination.k8s.io", Resource: "leases"})
	leader, standby := connect(t, s.Endpoint, operator.newPodToken(t)), connect(t, s.Endpoint, operator.newPodToken(t))
	leases := "/apis/coordination.k8s.io/v1/namespaces/" + operator.namespace + "/leases"
	read := get(leases + "/leader")

	leader.waitFor(t, http.StatusTooManyRequests, get("/version"))
	lease := leader.expect(t, http.StatusCreated, post(leases, runtime.ContentTypeJSON, []byte(`{"metadata":{"name":"leader"}}`)))
	for range 3 {
		renew := post(read.path, runtime.ContentTypeJSON, lease.body)
		renew.method = http.MethodPut
		leader.expect(t, http.StatusOK, renew)
		for range standbyReads {
			standby.do(t, read)
		}
		lease = leader.expect(t, http.StatusOK, read)
	}
	if metric(t, s, rejections, labels{"level": "workloads", "reason": "client-rate"}) < standbyReads {
		t.Error("the standby's reads were not left to its own rate")
	}
}
