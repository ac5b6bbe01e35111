package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

var honestSeed = flag.Uint64("honest-seed", 1, "the seed of the generated honest traffic")

const (
	// burstRequests is for all the clients of a burst.
	burstRequests = 390
	// burstBytes keeps the apiserver calm and seawall's memory free.
	burstBytes = 24 << 20
	// Each namespace holds this many ConfigMaps, all of one size.
	objectsPerSize = 3

	// A user's groups tell the webhooks how long to take.
	authorizerDelayGroup, admissionDelayGroup = "authorizer-delay:", "admission-delay:"
)

var (
	honestSizes  = []int{100, 100, 4 << 10, 60 << 10, 900 << 10}
	honestDelays = []time.Duration{0, 0, 300 * time.Millisecond, 2 * time.Second, 5 * time.Second}
	honestVerbs  = []string{"get", "list", "watch", "create", "update", "patch", "delete", "review", "discover"}
)

func TestHonestTrafficThatSucceedsDirectlySucceedsThroughSeawall(t *testing.T) {
	cp := startSlowControlPlane(t)
	s := startSeawall(t, cp, "--memory-limit=1Gi")
	random := rand.New(rand.NewPCG(*honestSeed, 0))
	for n := range sized(3, 40) {
		burst := generateBurst(random)
		proxied := sendBurst(t, cp, s.Endpoint, burst)
		t.Logf("burst %d: %+v", n, burst)
		// Other work on the machine can end the apiserver's calm. A fault of seawall's shows again.
		if err := errors.Join(slices.Concat(proxied...)...); err != nil {
			t.Logf("sending it again through a new seawall, after: %.300v", err)
			s = startSeawall(t, cp, "--memory-limit=1Gi")
			proxied = sendBurst(t, cp, s.Endpoint, burst)
		}
		if errors.Join(slices.Concat(proxied...)...) == nil {
			continue
		}
		// Only a failure needs the comparison, which leaves time for more bursts.
		direct := sendBurst(t, cp, cp.Direct(), burst)
		for i, c := range burst {
			var harmed []error
			for j, err := range proxied[i] {
				if err != nil && direct[i][j] == nil {
					harmed = append(harmed, err)
				}
			}
			if len(harmed) > 0 {
				t.Errorf("-honest-seed=%d, burst %d, %+v: %d requests fail only through seawall, first: %v", *honestSeed, n, c, len(harmed), harmed[0])
			}
			if j := slices.IndexFunc(direct[i], func(err error) bool { return err != nil }); j >= 0 {
				t.Errorf("-honest-seed=%d, burst %d, %+v shows nothing, since it fails directly: %v", *honestSeed, n, c, direct[i][j])
			}
		}
	}
}

// An honestClient sends its verbs in turn, evenly over Spread, without waiting for answers.
type honestClient struct {
	Verbs                                              []string
	Requests, Size                                     int
	Protocol                                           protocol
	ServiceAccount                                     bool
	Spread, AuthorizerDelay, AdmissionDelay, ReadDelay time.Duration
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func generateBurst(random *rand.Rand) []honestClient {
	burst := make([]honestClient, 1+random.IntN(3))
	for i := range burst {
		c := honestClient{
			Size:            oneOf(random, honestSizes...),
			Protocol:        oneOf(random, http1, http2, http2),
			ServiceAccount:  oneOf(random, true, true, false),
			Spread:          oneOf(random, 0, 0, time.Second),
			AuthorizerDelay: oneOf(random, honestDelays...) / 2,
			AdmissionDelay:  oneOf(random, honestDelays...),
			ReadDelay:       oneOf(random, honestDelays...) / 2,
		}
		most := min(burstRequests, burstBytes/c.Size) / len(burst)
		c.Requests = most - random.IntN(most/2)
		for range 1 + random.IntN(3) {
			c.Verbs = append(c.Verbs, oneOf(random, honestVerbs...))
		}
		burst[i] = c
	}
	return burst
}

func sizedNamespace(size int) string { return fmt.Sprint("size-", size) }

// request changes nothing that another reads, so that a burst can be sent again.
func (c honestClient) request(n int) request {
	collection, name := configMapsPath(sizedNamespace(c.Size)), fmt.Sprint("object-", n%objectsPerSize)
	write := func(method, mediaType, path, metadata string) request {
		body := fmt.Appendf(nil, `{"metadata":{%s},"data":{"content":"%s"}}`, metadata, strings.Repeat("y", c.Size))
		return request{method: method, path: path, body: body}.with("Content-Type", mediaType)
	}
	dryRun := collection + "/" + name + "?dryRun=All"
	switch c.Verbs[n%len(c.Verbs)] {
	case "get":
		return get(collection + "/" + name)
	case "list":
		return get(collection)
	case "watch":
		return get(collection + "?watch=true&timeoutSeconds=1&fieldSelector=metadata.name=" + name)
	case "create":
		return write(http.MethodPost, runtime.ContentTypeJSON, configMapsPath("default"), `"generateName":"created-"`)
	case "update":
		return write(http.MethodPut, runtime.ContentTypeJSON, dryRun, `"name":"`+name+`"`)
	case "patch":
		return write(http.MethodPatch, "application/merge-patch+json", dryRun, "")
	case "delete":
		return request{method: http.MethodDelete, path: dryRun}
	case "review":
		return post("/apis/authorization.k8s.io/v1/subjectaccessreviews", runtime.ContentTypeJSON,
			fmt.Appendf(nil, `{"spec":{"user":%q,"groups":["%s%s"],"resourceAttributes":{"verb":"get","resource":"pods"}}}`, unique("visitor"), authorizerDelayGroup, c.AuthorizerDelay))
	default:
		return get("/api/v1")
	}
}

// sendBurst returns the outcome of each client's requests.
func sendBurst(t *testing.T, cp *controlplane.ControlPlane, to controlplane.Endpoint, burst []honestClient) [][]error {
	outcomes := make([][]error, len(burst))
	var sending sync.WaitGroup
	defer sending.Wait()
	for i, c := range burst {
		user := unique("honest")
		if c.ServiceAccount {
			user = "system:serviceaccount:" + user + ":default"
		}
		conn := connectOver(t, c.Protocol, to, newUser(t, cp, user, authorizerDelayGroup+c.AuthorizerDelay.String(), admissionDelayGroup+c.AdmissionDelay.String()))
		// The default window would take a whole answer, and hide a slow reader.
		conn.transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
		conn.expect(t, http.StatusOK, get("/version"))
		outcomes[i] = make([]error, c.Requests)
		for n := range c.Requests {
			sending.Go(func() {
				time.Sleep(c.Spread * time.Duration(n) / time.Duration(c.Requests))
				outcomes[i][n] = sendAndReadLate(t.Context(), conn, c.request(n), c.ReadDelay)
			})
		}
	}
	return outcomes
}

func sendAndReadLate(ctx context.Context, conn *client, r request, delay time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	in, err := conn.open(ctx, r)
	if err != nil {
		return err
	}
	defer in.Body.Close()
	time.Sleep(delay)
	body, err := io.ReadAll(in.Body)
	if err == nil && in.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("got %s", response{code: in.StatusCode, body: body})
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", r.method, r.path, err)
	}
	return nil
}

const (
	slowAuthorizers = `
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthorizationConfiguration
authorizers:
  - {type: Node, name: node}
  - {type: RBAC, name: rbac}
  - type: Webhook
    name: slow
    webhook:
      timeout: 30s
      authorizedTTL: 1ms
      failurePolicy: Deny
      subjectAccessReviewVersion: v1
      matchConditionSubjectAccessReviewVersion: v1
      connectionInfo: {type: KubeConfigFile, kubeConfigFile: %q}
`
	slowValidation = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: slow}
webhooks:
  - name: slow.example.com
    clientConfig: {url: "%s", caBundle: "%s"}
    rules: [{operations: [CREATE, UPDATE, DELETE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]
    sideEffects: None
    timeoutSeconds: 30
    admissionReviewVersions: [v1]
`
)

// startSlowControlPlane has an authorizer and a validating webhook that allow a
// user after the delays in its groups.
func startSlowControlPlane(t *testing.T) *controlplane.ControlPlane {
	var validated atomic.Bool
	mux := http.NewServeMux()
	mux.Handle("/authorize", reviewHandler(func(review *authorizationv1.SubjectAccessReview) {
		review.Status.Allowed = sleepAsGrouped(review.Spec.Groups, authorizerDelayGroup)
	}))
	mux.Handle("/validate", reviewHandler(func(review *admissionv1.AdmissionReview) {
		validated.Store(true)
		sleepAsGrouped(review.Request.UserInfo.Groups, admissionDelayGroup)
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	}))
	webhooks := httptest.NewUnstartedServer(mux)
	webhooks.EnableHTTP2 = true
	webhooks.StartTLS()
	t.Cleanup(webhooks.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhooks.Certificate().Raw})
	kubeconfig := filepath.Join(t.TempDir(), "authorizer.kubeconfig")
	check(t, controlplane.Endpoint{URL: webhooks.URL + "/authorize", CAPEM: ca}.WriteKubeconfig(kubeconfig, anonymous))

	cp := startControlPlane(t, controlplane.Options{
		AuthorizationConfigFile: tempFile(t, fmt.Appendf(nil, slowAuthorizers, kubeconfig)),
		// With these seats Priority and Fairness queues no burst, so the apiserver only waits.
		APIServerFlags: []string{"--max-requests-inflight=10000"},
	})
	for _, size := range slices.Compact(slices.Clone(honestSizes)) {
		check(t, cp.CreateNamespace(t.Context(), sizedNamespace(size)))
		for n := range objectsPerSize {
			createConfigMap(t, cp, sizedNamespace(size), fmt.Sprint("object-", n), strings.Repeat("x", size))
		}
	}
	check(t, cp.Apply(t.Context(), fmt.Appendf(nil, slowValidation, webhooks.URL+"/validate", base64.StdEncoding.EncodeToString(ca))))
	eventually(t, func() error {
		createConfigMap(t, cp, "default", unique("trial"), "")
		if !validated.Load() {
			return errors.New("the webhook is not called yet")
		}
		return nil
	})
	return cp
}

func reviewHandler[Review authorizationv1.SubjectAccessReview | admissionv1.AdmissionReview](answer func(*Review)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var review Review
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		answer(&review)
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(w).Encode(&review) // fails only if the apiserver has gone
	}
}

// sleepAsGrouped reports whether a group named a delay.
func sleepAsGrouped(groups []string, prefix string) bool {
	for _, group := range groups {
		if text, found := strings.CutPrefix(group, prefix); found {
			delay, err := time.ParseDuration(text)
			time.Sleep(delay)
			return err == nil
		}
	}
	return false
}
