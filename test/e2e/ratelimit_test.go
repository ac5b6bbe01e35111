package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

// spendableRules refill so slowly that no test sees it, but for "brisk".
const spendableRules = `rules:
- {name: brisk, limit: {per: rule, requests: 100, every: 100s, SPENDERS}}
- {name: plenty, limit: {per: rule, requests: 5, every: 24h, SPENDERS}}
- {name: scarce, limit: {per: rule, requests: 1, every: 24h, SPENDERS}}
- {name: per-client, limit: {per: client, requests: 1, every: 24h, SPENDERS}}
- {name: per-workload, limit: {per: workload, requests: 1, every: 24h, SPENDERS}}
- {name: per-rule, limit: {per: rule, requests: 1, every: 24h, SPENDERS}}
- {name: costly, limit: {per: rule, cost: 1s, every: 24h, SPENDERS}}
- {name: closed, limit: {per: rule, requests: 0, every: 24h, SPENDERS}}
- {name: guarded, limit: {per: rule, requests: 4, every: 24h, SPENDERS}}
- {name: watched, observe: true, limit: {per: rule, requests: 1, every: 24h, SPENDERS}}
- {name: both-ways, match: {nonResourcePaths: [/api], groups: ["system:serviceaccounts"]}, limit: {per: client, requests: 2, every: 24h, SPENDERS}}
- {name: unspendable, match: {users: [nobody]}, limit: {per: rule, requests: 1, every: 24h}}
`

type (
	rateDescriptor = descriptorv3.RateLimitDescriptor
	rateEntry      = descriptorv3.RateLimitDescriptor_Entry
)

// ofRule adds an entry for each of tenants.
func ofRule(rule string, tenants ...string) *rateDescriptor {
	descriptor := &rateDescriptor{Entries: []*rateEntry{{Key: "rule", Value: rule}}}
	for _, tenant := range tenants {
		descriptor.Entries = append(descriptor.Entries, &rateEntry{Key: "tenant", Value: tenant})
	}
	return descriptor
}

func hitsOf(rule string, hits uint64) *rateDescriptor {
	descriptor := ofRule(rule)
	descriptor.HitsAddend = wrapperspb.UInt64(hits)
	return descriptor
}

type spender struct {
	service ratelimitv3.RateLimitServiceClient
	domain  string
	hits    uint32
}

func (a networkAPI) spender(t *testing.T, id controlplane.Identity) spender {
	t.Helper()
	return spender{service: ratelimitv3.NewRateLimitServiceClient(a.dial(t, id)), domain: "seawall"}
}

func (s spender) ask(t *testing.T, descriptors []*rateDescriptor) (*ratelimitv3.RateLimitResponse, error) {
	return s.service.ShouldRateLimit(patientContext(t), &ratelimitv3.RateLimitRequest{Domain: s.domain, HitsAddend: s.hits, Descriptors: descriptors})
}

func (s spender) expect(t *testing.T, want ratelimitv3.RateLimitResponse_Code, descriptors []*rateDescriptor) *ratelimitv3.RateLimitResponse {
	t.Helper()
	got, err := s.ask(t, descriptors)
	if err != nil || got.GetOverallCode() != want || len(got.GetStatuses()) != len(descriptors) {
		t.Fatalf("%v: got %v and error %v, want %s with a status for each", descriptors, got, err, want)
	}
	return got
}

// spends checks what the first descriptor has left.
func (s spender) spends(t *testing.T, left uint32, descriptors ...*rateDescriptor) {
	t.Helper()
	if got := s.expect(t, ratelimitv3.RateLimitResponse_OK, descriptors).GetStatuses()[0].GetLimitRemaining(); got != left {
		t.Fatalf("%v: %d left, want %d", descriptors, got, left)
	}
}

func (s spender) mustWait(t *testing.T, descriptors ...*rateDescriptor) *ratelimitv3.RateLimitResponse {
	t.Helper()
	return s.expect(t, ratelimitv3.RateLimitResponse_OVER_LIMIT, descriptors)
}

func (s spender) fails(t *testing.T, want codes.Code, descriptors ...*rateDescriptor) {
	t.Helper()
	if _, err := s.ask(t, descriptors); status.Code(err) != want {
		t.Errorf("%v: error %v, want %s", descriptors, err, want)
	}
}

func TestRateLimitService(t *testing.T) {
	t.Parallel()
	one, other := newAccount(t, shared), newAccount(t, shared)
	spenders := fmt.Sprintf("spenders: {serviceAccounts: [%s, %s], users: [envoy]}", one.target(), other.target())
	api := startNetworkAPI(t, "--policy="+policyFile(t, strings.ReplaceAll(spendableRules, "SPENDERS", spenders)))
	podToken := one.newPodToken(t)
	pod, sibling, neighbour := api.spender(t, podToken), api.spender(t, one.newPodToken(t)), api.spender(t, other.newPodToken(t))

	t.Run("the wait is enough", func(t *testing.T) {
		pod.spends(t, 0, hitsOf("brisk", 100))
		refusal := pod.mustWait(t, hitsOf("brisk", 2))
		wait, headers := refusal.GetStatuses()[0].GetDurationUntilReset().AsDuration(), refusal.GetResponseHeadersToAdd()
		seconds := fmt.Sprint(int((wait + time.Second - 1) / time.Second))
		if wait <= 0 || wait > 2*time.Second || len(headers) != 1 || headers[0].GetKey() != "retry-after" || headers[0].GetValue() != seconds {
			t.Fatalf("got %v, want a wait of up to 2 s, and the same in retry-after", refusal)
		}
		time.Sleep(wait)
		pod.expect(t, ratelimitv3.RateLimitResponse_OK, []*rateDescriptor{hitsOf("brisk", 2)})
	})
	t.Run("all or nothing", func(t *testing.T) {
		pod.spends(t, 4, ofRule("plenty"), ofRule("scarce"))
		got := pod.mustWait(t, ofRule("plenty"), ofRule("scarce")).GetStatuses()
		if got[0].GetCode() != ratelimitv3.RateLimitResponse_OK || got[0].GetLimitRemaining() != 4 ||
			got[1].GetCode() != ratelimitv3.RateLimitResponse_OVER_LIMIT || got[1].GetDurationUntilReset().AsDuration() != time.Minute {
			t.Errorf("got %v, want 4 left of the first, and the longest wait for the second", got)
		}
		pod.mustWait(t, ofRule("plenty"), ofRule("closed"))
		pod.fails(t, codes.PermissionDenied, ofRule("plenty"), ofRule("missing"))
		pod.spends(t, 4, hitsOf("plenty", 0))
	})
	t.Run("per client", func(t *testing.T) {
		long := strings.Repeat("x", 300)
		for _, descriptor := range []*rateDescriptor{ofRule("per-client"), ofRule("per-client", long+"a"), ofRule("per-client", long+"b")} {
			pod.spends(t, 0, descriptor)
			pod.mustWait(t, descriptor)
			neighbour.spends(t, 0, descriptor)
		}
		sibling.spends(t, 0, ofRule("per-client"))
		sibling.mustWait(t, ofRule("per-client", long+"a"))
	})
	t.Run("per workload", func(t *testing.T) {
		pod.spends(t, 0, ofRule("per-workload"))
		sibling.mustWait(t, ofRule("per-workload", "a"))
		neighbour.spends(t, 0, ofRule("per-workload"))
	})
	t.Run("per rule", func(t *testing.T) {
		pod.spends(t, 0, ofRule("per-rule"))
		neighbour.mustWait(t, ofRule("per-rule"))
	})
	t.Run("cost is in milliseconds", func(t *testing.T) {
		dear := pod
		dear.hits = 600
		dear.spends(t, 400, ofRule("costly"))
		dear.mustWait(t, ofRule("costly"))
		dear.spends(t, 100, hitsOf("costly", 300))
	})
	t.Run("shared with proxied requests", func(t *testing.T) {
		proxied := connect(t, api.Endpoint, podToken)
		proxied.expect(t, http.StatusOK, discovery)
		pod.spends(t, 0, ofRule("both-ways"))
		check(t, proxied.do(t, discovery).isToldToWait("both-ways"))
	})
	t.Run("who may spend", func(t *testing.T) {
		guarded, envoy := ofRule("guarded"), issue(t, api.adminCA, pki.Subject{User: "envoy"})
		api.spender(t, controlplane.Identity{}).fails(t, codes.Unauthenticated, guarded)
		api.spender(t, controlplane.Identity{Token: "not-a-token"}).fails(t, codes.Unauthenticated, guarded)
		api.spender(t, newUser(t, shared, "envoy")).fails(t, codes.Unauthenticated, guarded)
		api.spender(t, newAccount(t, shared).newToken(t)).fails(t, codes.PermissionDenied, guarded)
		api.spender(t, issue(t, api.adminCA, pki.Subject{User: "unlisted"})).fails(t, codes.PermissionDenied, guarded)
		api.spender(t, envoy).spends(t, 3, guarded)
		for method, code := range callEveryMethod(t, api.dial(t, envoy)) {
			if code != codes.PermissionDenied {
				t.Errorf("%s with a spender's certificate: %s, want PermissionDenied", method, code)
			}
		}
		admin := api.spender(t, api.newAdmin(t))
		admin.spends(t, 2, guarded)
		admin.fails(t, codes.PermissionDenied, ofRule("unspendable"))
	})
	t.Run("bad calls", func(t *testing.T) {
		override, negative := ofRule("guarded"), ofRule("guarded")
		override.Limit, negative.IsNegativeHits = &descriptorv3.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 9}, true
		for _, descriptors := range [][]*rateDescriptor{
			nil, {{}}, {{Entries: []*rateEntry{{Key: "generic_key", Value: "guarded"}}}}, {override}, {negative},
			slices.Repeat([]*rateDescriptor{hitsOf("guarded", 0)}, 17),
			{hitsOf("guarded", 5)}, {hitsOf("guarded", 3), hitsOf("guarded", 2)}, {hitsOf("costly", 1<<63)},
		} {
			pod.fails(t, codes.InvalidArgument, descriptors...)
		}
		elsewhere := pod
		elsewhere.domain = "other"
		elsewhere.fails(t, codes.InvalidArgument, ofRule("guarded"))
	})
	t.Run("an observed rule only counts", func(t *testing.T) {
		for _, hits := range []uint64{1, 1, 2} {
			pod.spends(t, 0, hitsOf("watched", hits))
		}
		waitForMetric(t, api.Seawall, "seawall_policy_actions_total", labels{"rule": "watched", "mode": "observe"}, 2)
	})
}

func TestRateLimitServiceObserves(t *testing.T) {
	t.Parallel()
	api := startNetworkAPI(t, "--observe", "--policy="+policyFile(t, strings.ReplaceAll(spendableRules, "SPENDERS", "spenders: {users: [envoy]}")))
	api.spender(t, issue(t, api.adminCA, pki.Subject{User: "envoy"})).spends(t, 0, ofRule("closed"))
	waitForMetric(t, api.Seawall, "seawall_policy_actions_total", labels{"rule": "closed", "mode": "observe"}, 1)
	api.spender(t, issue(t, api.adminCA, pki.Subject{User: "unlisted"})).fails(t, codes.PermissionDenied, ofRule("closed"))
}

// envoyCall builds what the example Envoy would ask about a request from address.
func envoyCall(t *testing.T, checkout, address string) (domain string, descriptors []*rateDescriptor) {
	t.Helper()
	type action struct {
		GenericKey *struct {
			Key   string `json:"descriptor_key"`
			Value string `json:"descriptor_value"`
		} `json:"generic_key"`
		RemoteAddress *struct{} `json:"remote_address"`
	}
	type filter struct {
		Config struct {
			Domain  string
			Filters []filter `json:"http_filters"`
			Routes  struct {
				Hosts []struct {
					Limits []struct{ Actions []action } `json:"rate_limits"`
				} `json:"virtual_hosts"`
			} `json:"route_config"`
		} `json:"typed_config"`
	}
	var bootstrap struct {
		Resources struct {
			Listeners []struct {
				Chains []struct{ Filters []filter } `json:"filter_chains"`
			}
		} `json:"static_resources"`
	}
	text, err := os.ReadFile(filepath.Join(checkout, "deploy", "envoy", "envoy.yaml"))
	check(t, err)
	check(t, yaml.Unmarshal(text, &bootstrap))
	manager := bootstrap.Resources.Listeners[0].Chains[0].Filters[0].Config
	for _, limit := range manager.Routes.Hosts[0].Limits {
		descriptor := new(rateDescriptor)
		for _, action := range limit.Actions {
			switch key := action.GenericKey; {
			case key != nil:
				descriptor.Entries = append(descriptor.Entries, &rateEntry{Key: cmp.Or(key.Key, "generic_key"), Value: key.Value})
			case action.RemoteAddress != nil:
				descriptor.Entries = append(descriptor.Entries, &rateEntry{Key: "remote_address", Value: address})
			default:
				t.Fatal("envoy.yaml has an action that this test cannot play")
			}
		}
		descriptors = append(descriptors, descriptor)
	}
	return manager.Filters[0].Config.Domain, descriptors
}

// buildCollector keeps the program, so that a later run need not link it again.
func buildCollector(t *testing.T, checkout string) (program string) {
	t.Helper()
	race := fmt.Sprint("-race=", controlplane.RaceDetectorEnabled())
	program = filepath.Join(checkout, ".tools", "paced-collector")
	output, err := exec.CommandContext(t.Context(), "go", "-C", checkout, "build", race, "-o", program, "./examples/paced-collector").CombinedOutput()
	if err != nil {
		t.Fatalf("build the collector: %v\n%s", err, output)
	}
	return program
}

func TestRateLimitExamples(t *testing.T) {
	t.Parallel()
	checkout, err := controlplane.Checkout()
	check(t, err)
	api := startNetworkAPI(t, "--policy="+filepath.Join(checkout, "deploy", "policies", "fan-out.yaml"))

	t.Run("Envoy's descriptors", func(t *testing.T) {
		envoy := api.spender(t, issue(t, api.adminCA, pki.Subject{User: "telemetry-envoy"}))
		domain, busy := envoyCall(t, checkout, "192.0.2.1")
		_, quiet := envoyCall(t, checkout, "192.0.2.2")
		envoy.domain = domain
		for range 10 {
			envoy.expect(t, ratelimitv3.RateLimitResponse_OK, busy)
		}
		envoy.mustWait(t, busy...)
		envoy.expect(t, ratelimitv3.RateLimitResponse_OK, quiet)
	})
	t.Run("the collector", func(t *testing.T) {
		program := buildCollector(t, checkout)
		agent := account{cp: shared, namespace: "telemetry", user: "system:serviceaccount:telemetry:default"}
		if err := shared.CreateNamespace(t.Context(), agent.namespace); !apierrors.IsAlreadyExists(err) {
			check(t, err)
		}
		grant(t, shared, agent.user, authorizationv1.ResourceAttributes{Verb: "list", Resource: "nodes"})
		grant(t, shared, agent.user, authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods"})
		busy, idle := unique("node"), unique("node")
		_, err := shared.CreatePod(t.Context(), controlplane.Pod{Namespace: agent.namespace, Name: unique("pod"), Node: busy})
		check(t, err)
		for _, name := range []string{busy, idle} {
			_, err := shared.CreateNode(t.Context(), controlplane.Node{Name: name})
			check(t, err)
		}
		token := agent.newToken(t).Token
		collect := func(wantStatus int, wantLog string, flags ...string) {
			t.Helper()
			got := runToEnd(t, exec.CommandContext(patientContext(t), program, append([]string{
				"--server=" + api.URL, "--rate-limit-server=" + api.address,
				"--certificate-authority=" + tempFile(t, api.CAPEM), "--token-file=" + tempFile(t, []byte(token)),
			}, flags...)...), "")
			if strings.Contains(got.stdout+got.stderr, token) {
				t.Fatal("the collector printed its token")
			}
			counted := strings.Contains(got.stdout, busy+"\t1\n") && strings.Contains(got.stdout, idle+"\t0\n")
			if got.status != wantStatus || counted != (wantStatus == 0) || !strings.Contains(got.stderr, wantLog) {
				t.Errorf("%v: got %+v, want status %d and %q", flags, got, wantStatus, wantLog)
			}
		}
		collect(0, "")
		collect(1, "PermissionDenied", "--rule=queries")
		// Nothing accepts from this relay, so it stands for a service that is away.
		away := newRelay(t, api.Endpoint)
		collect(0, "going on slowly", "--rate-limit-server="+away.Address(), "--fallback-pause=1ms")

		const step = 700 * time.Millisecond
		newCLI(api.Seawall).apply(t, fmt.Sprintf("rules: [{name: node-sweeps, limit: {per: rule, requests: 1, every: %s, spenders: {users: [%q]}}}]", step, agent.user))
		started := time.Now()
		collect(0, "")
		if took := time.Since(started); took < step {
			t.Errorf("two nodes or more took %s, want at least %s", took, step)
		}
	})
}
