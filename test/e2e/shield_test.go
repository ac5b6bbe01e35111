package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

const agents = 16

var listConfigMaps = authorizationv1.ResourceAttributes{Verb: "list", Resource: "configmaps"}

// heavyCollection returns a namespace with megabytes of ConfigMaps.
func heavyCollection(t *testing.T) (namespace string) {
	t.Helper()
	namespace = newNamespace(t, shared)
	for i := range 6 {
		createConfigMap(t, shared, namespace, fmt.Sprint("large-", i), strings.Repeat("x", 500<<10))
	}
	return namespace
}

// newFleet returns pods of one account that may list ConfigMaps.
func newFleet(t *testing.T, s *controlplane.Seawall) (workload account, fleet []*client) {
	t.Helper()
	workload = newAccount(t, shared)
	grant(t, shared, workload.user, listConfigMaps)
	for range agents {
		fleet = append(fleet, connect(t, s.Endpoint, workload.newPodToken(t)))
	}
	return workload, fleet
}

// pollUntilDone has every client repeat r until the test ends.
func pollUntilDone(t *testing.T, fleet []*client, r request) {
	pollEvery(t, 100*time.Millisecond, fleet, r)
}

func pollEvery(t *testing.T, pause time.Duration, fleet []*client, r request) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	var polling sync.WaitGroup
	t.Cleanup(func() { cancel(); polling.Wait() })
	for _, c := range fleet {
		polling.Go(func() {
			for ctx.Err() == nil {
				got, err := c.try(ctx, r)
				if err == nil && got.code != http.StatusOK {
					err = got.isRefusal(http.StatusTooManyRequests)
				}
				if err != nil && ctx.Err() == nil {
					t.Error(err)
					return
				}
				time.Sleep(pause)
			}
		})
	}
}

func wantAbove(t *testing.T, s *controlplane.Seawall, name string, match labels, floor int) {
	t.Helper()
	eventually(t, func() error {
		if got := metric(t, s, name, match); got <= floor {
			return fmt.Errorf("%s%v = %d, want more than %d", name, match, got, floor)
		}
		return nil
	})
}

func TestLoadsArePricedByTheirRealSize(t *testing.T) {
	s := startSeawall(t, shared)
	admin := connect(t, s.Endpoint, shared.Admin)
	large, small := configMapsPath(heavyCollection(t)), configMapsPath(newNamespace(t, shared))
	const streaming = "?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true&timeoutSeconds=1"
	for name, tt := range map[string]struct {
		request
		heavy bool
	}{
		"small":               {get(small + "?resourceVersion=0"), false},
		"large":               {get(large), true},
		"an ignored limit":    {get(large + "?limit=1&resourceVersion=0&labelSelector=!a"), true},
		"gzip":                {get(large+"?labelSelector=!b").with("Accept-Encoding", "gzip"), true},
		"a streaming list":    {get(large + streaming), true},
		"a protobuf replay":   {get(large+"?watch=1&timeoutSeconds=1").with("Accept", runtime.ContentTypeProtobuf), true},
		"a small stream list": {get(small + streaming), false},
	} {
		t.Run(name, func(t *testing.T) {
			if tt.path == small+streaming && !shared.Tools.EndsStreamingListsAtOnce() {
				t.Skip("the pause looks like a stall, so the list keeps its cautious price")
			}
			admin.expect(t, http.StatusOK, tt.request)
			args := "explain --user admin " + tt.path
			if accept := tt.header.Get("Accept"); accept != "" {
				args += " --accept " + accept
			}
			if got := newCLI(s).run(t, args+" --group system:masters"); strings.Contains(got, "heavy") != tt.heavy || !strings.Contains(got, "learned from") {
				t.Errorf("once measured, it is explained as:\n%s", got)
			}
		})
	}
}

func TestStormIsNamedAndOthersAreServed(t *testing.T) {
	s := startSeawall(t, shared)
	list := get(configMapsPath(heavyCollection(t)))
	workload, fleet := newFleet(t, s)
	// Until it is measured, a small load of the storm's shape waits with the storm.
	small := get(configMapsPath(workload.namespace))
	fleet[0].expect(t, http.StatusOK, small)
	pollUntilDone(t, fleet, list)

	if named := waitForLog(t, s, "a storm", func(e logEntry) bool { return e.Msg == "storm started" }); named.Workload != workload.user {
		t.Errorf("the storm is blamed on %q, want %q", named.Workload, workload.user)
	}
	waitForMetric(t, s, "seawall_storm_clients", labels{"workload": workload.user}, agents)
	wantAbove(t, s, "seawall_proxy_requests_total", labels{"level": "lowest", "kind": "list", "code": "200"}, 0)
	connect(t, s.Endpoint, shared.Admin).expect(t, http.StatusOK, list)
	fleet[0].expect(t, http.StatusOK, small)
	wantAbove(t, s, "seawall_proxy_requests_total", labels{"level": "people", "kind": "list", "code": "200"}, 0)
}

func TestObserveReportsAndEnforcesNothing(t *testing.T) {
	policy := policyFile(t, "storms: {minCostPerSecond: "+modestStorm+"}")
	s := startSeawall(t, shared, "--policy="+policy, "--observe", "--share-lists", "--client-qps=0.01", "--client-burst=1", "--queue-timeout=1ms")
	_, fleet := newFleet(t, s)
	pollUntilDone(t, fleet, get(configMapsPath(heavyCollection(t))))
	admin, question := connect(t, s.Endpoint, shared.Admin), newQuestion()
	eventually(t, func() error {
		check(t, admin.do(t, question).isForwarded(http.StatusCreated))
		if metric(t, s, "seawall_observe_spared_requests_total", labels{"measure": "cache-review"}) == 0 {
			return errors.New("no review would have been a hit")
		}
		return nil
	})
	for _, measure := range []string{"client-rate", "queue-heavy-loads", "share-list", "demote-storm"} {
		wantAbove(t, s, "seawall_observe_spared_requests_total", labels{"measure": measure}, 0)
	}
	if refused := metric(t, s, "seawall_admission_rejected_requests_total", nil); refused != 0 {
		t.Errorf("%d requests were refused", refused)
	}
}

func TestSharedListsReachOnlyThoseAllowed(t *testing.T) {
	s := startSeawall(t, shared, "--share-lists", "--queue-timeout=1m")
	namespace := heavyCollection(t)
	list := get(configMapsPath(namespace))
	_, fleet := newFleet(t, s)
	byCertificate := unique("exporter")
	grant(t, shared, byCertificate, listConfigMaps)
	for range 4 {
		fleet = append(fleet, connect(t, s.Endpoint, newUser(t, shared, byCertificate)))
	}
	outsider := connect(t, s.Endpoint, newAccount(t, shared).newPodToken(t))

	eventually(t, func() error {
		// A consistent LIST must see a write that came before it.
		written := unique("written")
		createConfigMap(t, shared, namespace, written, "")
		var all sync.WaitGroup
		for _, c := range append(fleet, outsider) {
			all.Go(func() {
				got, err := c.try(t.Context(), list)
				if c == outsider {
					err = cmp.Or(err, got.is(http.StatusForbidden))
				} else if err = cmp.Or(err, got.is(http.StatusOK)); err == nil && (!json.Valid(got.body) || !bytes.Contains(got.body, []byte(written))) {
					err = fmt.Errorf("%d bytes are not a whole list with %s", len(got.body), written)
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
		if log := s.Log(); !strings.Contains(log, `"shared list","user":"`+byCertificate) || !strings.Contains(log, `"shared list","user":"system:serviceaccount:`) {
			return errors.New("want a follower logged for each kind of credential")
		}
		return nil
	})
	waitForMetric(t, s, "seawall_share_buffered_bytes", nil, 0)
}

func TestSlowWebhookCallsBackThroughASaturatedSeawall(t *testing.T) {
	s := startSeawall(t, shared, "--max-mutating-requests-inflight=2", "--queue-timeout=1m")
	namespace := newNamespace(t, shared)
	own := connect(t, s.Endpoint, newUser(t, shared, unique("webhook"), "system:masters"))
	var calls atomic.Int32
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		calls.Add(1)
		time.Sleep(200 * time.Millisecond)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		for _, callback := range []request{get("/api/v1/namespaces/" + namespace), get(configMapsPath(namespace)), newQuestion()} {
			if got, err := own.try(r.Context(), callback); err != nil || got.code >= 300 {
				review.Response.Allowed, review.Response.Result = false, &metav1.Status{Message: fmt.Sprint(callback.path, got, err)}
			}
		}
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer webhook.Close()
	guardConfigMaps(t, namespace, webhook)
	direct := connect(t, shared.Direct(), shared.Admin)
	eventually(t, func() error {
		if direct.do(t, postConfigMap(namespace, unique("early"))); calls.Load() == 0 {
			return errors.New("the webhook is not called yet")
		}
		return nil
	})

	_, fleet := newFleet(t, s)
	pollUntilDone(t, fleet, get(configMapsPath(heavyCollection(t))))
	writer := connect(t, s.Endpoint, shared.Admin)
	var writes sync.WaitGroup
	for range 8 {
		writes.Go(func() {
			got, err := writer.try(t.Context(), postConfigMap(namespace, unique("guarded")))
			if err = cmp.Or(err, got.is(http.StatusCreated)); err != nil {
				t.Error(err)
			}
		})
	}
	writes.Wait()
}

func guardConfigMaps(t *testing.T, namespace string, webhook *httptest.Server) {
	t.Helper()
	configurations := shared.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	created, err := configurations.Create(t.Context(), &admissionregistrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: unique("slow")},
		Webhooks: []admissionregistrationv1.ValidatingWebhook{{
			Name: "slow.example.com",
			ClientConfig: admissionregistrationv1.WebhookClientConfig{
				URL: &webhook.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}),
			},
			Rules: []admissionregistrationv1.RuleWithOperations{{
				Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create},
				Rule:       admissionregistrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": namespace}},
			SideEffects:             new(admissionregistrationv1.SideEffectClassNone),
			TimeoutSeconds:          new(int32(30)),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{})
	check(t, err)
	t.Cleanup(func() { check(t, configurations.Delete(context.Background(), created.Name, metav1.DeleteOptions{})) })
}
