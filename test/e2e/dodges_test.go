package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/test/controlplane"
)

func shippedPolicy(t *testing.T, name string) (flag string) {
	t.Helper()
	checkout, err := controlplane.Checkout()
	check(t, err)
	return "--policy=" + filepath.Join(checkout, "deploy", "policies", name)
}

func TestADenyOfCreateStopsWhatRBACWouldAndNoMore(t *testing.T) {
	t.Parallel()
	s, namespace := startSeawall(t, shared), newNamespace(t, shared)
	newCLI(s).apply(t, `rules: [{name: no-creates, match: {levels: [people], namespaces: [`+namespace+`], verbs: [create]}, deny: {}}]`)
	createConfigMap(t, shared, namespace, "old", "before")
	withoutCreate := unique("editor")
	bind(t, shared, withoutCreate, rbacv1.PolicyRule{Verbs: []string{"patch", "update"}, APIGroups: []string{"*"}, Resources: []string{"*"}})
	check(t, shared.WaitForAccess(t.Context(), withoutCreate, authorizationv1.ResourceAttributes{Verb: "patch", Resource: "configmaps"}))
	byRule, byRBAC := connect(t, s.Endpoint, shared.Admin), connect(t, shared.Direct(), newUser(t, shared, withoutCreate))

	const apply = "application/apply-patch+yaml"
	leases := "/apis/coordination.k8s.io/v1/namespaces/" + namespace + "/leases/"
	write := func(method, contentType, path, kind, rest string) request {
		body := fmt.Sprintf(`{%s,"metadata":{"name":%q}%s}`, kind, filepath.Base(path), rest)
		return request{method: method, path: path + "?fieldManager=test", body: []byte(body)}.with("Content-Type", contentType)
	}
	const configMap, lease = `"apiVersion":"v1","kind":"ConfigMap"`, `"apiVersion":"coordination.k8s.io/v1","kind":"Lease"`
	applyToOld := write(http.MethodPatch, apply, configMapsPath(namespace)+"/old", configMap, `,"data":{"more":"after"}`)
	byRule.waitFor(t, http.StatusOK, applyToOld)
	if got := decode[*corev1.ConfigMap](t, byRule.expect(t, http.StatusOK, get(configMapsPath(namespace)+"/old"))); got.Data["more"] != "after" {
		t.Errorf("the apply left %v", got.Data)
	}
	for want, requests := range map[int][]request{
		http.StatusOK: {applyToOld, write(http.MethodPut, runtime.ContentTypeJSON, configMapsPath(namespace)+"/old", configMap, "")},
		http.StatusForbidden: {
			write(http.MethodPatch, apply, configMapsPath(namespace)+"/new", configMap, ""),
			write(http.MethodPut, runtime.ContentTypeJSON, leases+"new", lease, ""),
		},
		http.StatusNotFound:            {write(http.MethodPut, runtime.ContentTypeJSON, configMapsPath(namespace)+"/new", configMap, "")},
		http.StatusUnprocessableEntity: {write(http.MethodPatch, apply, configMapsPath(namespace)+"/old", configMap, `,"data":{"bad key":""}`)},
	} {
		for _, r := range requests {
			byRBAC.expect(t, want, r)
			byRule.expect(t, want, r)
		}
	}
	byRule.expect(t, http.StatusNotFound, get(configMapsPath(namespace)+"/new"))
	byRule.expect(t, http.StatusNotFound, get(leases+"new"))

	overWebSocket := connectOver(t, http1, s.Endpoint, shared.Admin)
	for subresource, want := range map[string]int{"exec": 403, "attach": 403, "portforward": 403, "log": 404} {
		overWebSocket.expect(t, want, get("/api/v1/namespaces/"+namespace+"/pods/p/"+subresource).with("Connection", "Upgrade").with("Upgrade", "websocket"))
	}
}

func TestAPaddedQueryDoesNotPassAFence(t *testing.T) {
	t.Parallel()
	s, namespace := startSeawall(t, shared, shippedPolicy(t, "fencing.yaml")), newNamespace(t, shared)
	pod, err := shared.CreatePod(t.Context(), controlplane.Pod{Namespace: namespace, Name: "db"})
	check(t, err)
	person, path := connect(t, s.Endpoint, shared.Admin), "/api/v1/namespaces/"+namespace+"/pods/"+pod.Name
	for padding, want := range map[int]int{4999: 403, 5000: 400, 9999: 400, 10_000: 400, 50_000: 400} {
		check(t, person.do(t, request{method: http.MethodDelete, path: path + "?gracePeriodSeconds=0" + strings.Repeat("&", padding)}).isRefusal(want))
	}
	person.expect(t, http.StatusOK, get(path))
}

func TestOnlyASelectorThatNarrowsIsSpared(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	newCLI(s).apply(t, `rules: [{name: narrow, match: {levels: [people], resources: [pods]}, except: [{fieldSelectorKeys: [spec.nodeName]}, {labelSelectorKeys: [app]}], deny: {}}]`)
	person := connect(t, s.Endpoint, shared.Admin)
	for want, queries := range map[int][]string{
		http.StatusOK: {
			"fieldSelector=spec.nodeName=n", "fieldSelector=spec.nodeName==n", "fieldSelector=spec.nodeName=", "fieldSelector=spec.nodeName!=m,spec.nodeName=n",
			"labelSelector=app=a", "labelSelector=app", "labelSelector=app+in+(a,b)",
		},
		http.StatusForbidden: {
			"fieldSelector=spec.nodeName!=", "fieldSelector=spec.nodeName!=n", "fieldSelector=spec.nodeName!=n,status.phase=Running",
			"fieldSelector=&fieldSelector=spec.nodeName=n", "labelSelector=app!=a", "labelSelector=!app", "labelSelector=app+notin+(a)",
		},
	} {
		for _, query := range queries {
			person.expect(t, want, get("/api/v1/pods?"+query))
		}
	}
}

func TestATokenThatAReviewWouldAlterIsNobodys(t *testing.T) {
	t.Parallel()
	api := startNetworkAPI(t)
	overWebSocket := func(token string) request {
		return discovery.with("Connection", "Upgrade").with("Upgrade", "websocket").
			with("Sec-WebSocket-Protocol", "base64url.bearer.authorization.k8s.io."+base64.RawURLEncoding.EncodeToString([]byte(token))+", v5.channel.k8s.io")
	}
	requests := []request{
		discovery.with("Authorization", "Bearer \t x"), discovery.with("Authorization", "Bearer \u00a0 x"), discovery.with("Authorization", "Bearer "+sam.Token+"\t x"),
		overWebSocket(" "), overWebSocket("\n"), overWebSocket(" x"), overWebSocket(sam.Token + " "), overWebSocket(sam.Token + " x"),
	}
	direct, proxied := connectOver(t, http1, shared.Direct(), anonymous), connectOver(t, http1, api.Endpoint, anonymous)
	for _, r := range requests {
		direct.expect(t, http.StatusUnauthorized, r)
		if got := proxied.expect(t, http.StatusUnauthorized, r); got.header.Get("Audit-Id") != "" {
			t.Errorf("%v was sent on to the apiserver", r.header)
		}
	}
	for _, token := range []string{"  x", " ", sam.Token + " x"} {
		_, err := policyv1.NewPolicyServiceClient(api.dial(t, controlplane.Identity{Token: token})).Explain(patientContext(t), &policyv1.ExplainRequest{Path: "/api"})
		if status.Code(err) != codes.Unauthenticated {
			t.Errorf("the gRPC API answers the token %q with %v", token, err)
		}
	}
	connect(t, api.Endpoint, newUser(t, shared, "system:anonymous")).expect(t, http.StatusUnauthorized, discovery)
}

func TestABlockedCallerCannotSpendThroughTheRateLimitService(t *testing.T) {
	t.Parallel()
	api, collector := startNetworkAPI(t), newAccount(t, shared)
	operator := newCLI(api.Seawall)
	operator.apply(t, `rules: [{name: once, limit: {per: rule, requests: 1, every: 24h, spenders: {serviceAccounts: [`+collector.target()+`]}}}]`)
	spending, once := api.spender(t, collector.newToken(t)), []*rateDescriptor{ofRule("once")}
	for _, target := range []string{"serviceaccount " + collector.target(), "source 127.0.0.0/8", "user-agent grpc-go/*"} {
		operator.run(t, "block "+target+" --reason testing --force")
		spending.expect(t, ratelimitv3.RateLimitResponse_OVER_LIMIT, once)
		operator.run(t, "unblock "+target)
	}
	spending.expect(t, ratelimitv3.RateLimitResponse_OK, once)
}

func TestABlockThatMissesAReplicaFailsEvenWithEtcdUp(t *testing.T) {
	t.Parallel()
	set := startReplicas(t)
	set.members[2].Kill()
	waitForMetric(t, set.members[0].Seawall, "seawall_replicas_peers", nil, 1)
	set.expectReport(t, "block user offender --reason one-down", 1, "done", "through etcd", "NOT REACHED")
	check(t, set.members[0].discover(t, newUser(t, shared, "offender")).isToldToWait("one-down"))
}
