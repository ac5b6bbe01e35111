package e2e

import (
	"net/http"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

func TestTheFlowSchemaMatchesOnlySeawallsOwnLightCalls(t *testing.T) {
	schema, err := shared.Client.FlowcontrolV1().FlowSchemas().Get(t.Context(), "seawall", metav1.GetOptions{})
	check(t, err)
	matches := func(c *client, r request) bool {
		uid := c.do(t, r).header.Get(flowcontrolv1.ResponseHeaderMatchedFlowSchemaUID)
		if uid == "" {
			t.Fatalf("%s %s was not classified", r.method, r.path)
		}
		return uid == string(schema.UID)
	}
	light := []request{
		tokenReview(runtime.ContentTypeJSON, "bad"), newQuestion(),
		get(configMapsPath("kube-system") + "/extension-apiserver-authentication"), get("/apis/apiregistration.k8s.io/v1/apiservices"),
	}
	own := connect(t, shared.Direct(), newUser(t, shared, controlplane.SeawallUser))
	if matches(own, get("/api/v1/serviceaccounts")) {
		t.Error("it matches seawall's list of all service accounts")
	}
	name := unique("user")
	grant(t, shared, name, authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"})
	for _, r := range light {
		if !matches(own, r) {
			t.Errorf("it does not match seawall's own %s", r.path)
		}
		for who, id := range map[string]controlplane.Identity{"a certificate": newUser(t, shared, name), "a token": sam, "no credential": anonymous} {
			if matches(connect(t, sharedSeawall.Endpoint, id), r) {
				t.Errorf("it matches %s, forwarded with %s", r.path, who)
			}
		}
	}

	dispatched := func() int {
		return apiserverMetric(t, shared, 0, "apiserver_flowcontrol_dispatched_requests_total", `flow_schema="seawall",priority_level="exempt"`)
	}
	const lookups = 20
	before, holder := dispatched(), newAccount(t, shared)
	for range lookups {
		connect(t, sharedSeawall.Endpoint, holder.newToken(t)).expect(t, http.StatusOK, get("/version"))
	}
	if got := dispatched() - before; got < lookups {
		t.Errorf("%d requests were exempt, for %d token lookups", got, lookups)
	}
}
