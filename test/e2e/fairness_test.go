package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

const (
	rejections = "seawall_admission_rejected_requests_total"
	heldSeats  = "seawall_admission_held_seats"

	nodeLeasesPath = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
)

// createLease returns the request that renews the lease of a new node.
func createLease(t *testing.T, node string) request {
	t.Helper()
	lease := fmt.Appendf(nil, `{"metadata":{"name":%q},"spec":{"holderIdentity":%[1]q}}`, node)
	created := connect(t, shared.Direct(), newKubelet(t, shared, node)).
		expect(t, http.StatusCreated, post(nodeLeasesPath, runtime.ContentTypeJSON, lease))
	// It changes nothing, so the resourceVersion stays good for a repeat.
	renew := post(nodeLeasesPath+"/"+node, runtime.ContentTypeJSON, created.body)
	renew.method = http.MethodPut
	return renew
}

func TestLoopingClientIsThrottledAlone(t *testing.T) {
	const burst, excess = 10, 30
	// No token returns to a bucket within the test, so the counts are exact.
	s := startSeawall(t, shared, "--client-qps=0.001", fmt.Sprint("--client-burst=", burst), "--break-glass-users=sam")
	workload := newAccount(t, shared)
	grant(t, shared, workload.user, authorizationv1.ResourceAttributes{Verb: "get", Resource: "configmaps"})
	createConfigMap(t, shared, workload.namespace, "settings", "")
	settings, version := get(configMapsPath(workload.namespace)+"/settings"), get("/version")
	repeat := func(t *testing.T, times int, c *client, r request) {
		t.Helper()
		for range times {
			c.expect(t, http.StatusOK, r)
		}
	}

	looperToken := workload.newPodToken(t)
	looper := connect(t, s.Endpoint, looperToken)
	repeat(t, burst, looper, settings)
	waits := map[string]bool{}
	for range excess {
		got := looper.do(t, settings)
		check(t, got.isRefusal(http.StatusTooManyRequests))
		waits[got.header.Get("Retry-After")] = true
	}
	if len(waits) < 2 {
		t.Errorf("all %d refusals had Retry-After %v, want jitter", excess, waits)
	}
	waitForMetric(t, s, rejections, labels{"level": "workloads", "reason": "client-rate"}, excess)

	t.Run("another address does not help it", func(t *testing.T) {
		connect(t, s.Endpoint, looperToken.From(controlplane.SourceAddress(1))).expect(t, http.StatusTooManyRequests, settings)
	})
	t.Run("its sibling pod passes", func(t *testing.T) {
		repeat(t, burst, connect(t, s.Endpoint, workload.newPodToken(t)), settings)
	})
	t.Run("even a looping node renews its lease", func(t *testing.T) {
		node := unique("node")
		kubelet := connect(t, s.Endpoint, newKubelet(t, shared, node))
		repeat(t, burst, kubelet, version)
		kubelet.expect(t, http.StatusTooManyRequests, version)
		repeat(t, burst, kubelet, createLease(t, node))
	})
	t.Run("break-glass has no limit", func(t *testing.T) {
		repeat(t, burst+excess, connect(t, s.Endpoint, newUser(t, shared, "oncall", "seawall:break-glass")), version)
		repeat(t, burst+excess, connect(t, s.Endpoint, sam), version)
	})
	t.Run("system:masters has one, even when it claims break-glass", func(t *testing.T) {
		admin := connect(t, s.Endpoint, shared.Admin)
		repeat(t, burst, admin, version)
		admin.expect(t, http.StatusTooManyRequests, version.withAll(map[string]string{
			"Impersonate-User": "sam", "Impersonate-Group": "seawall:break-glass", "X-Remote-Group": "seawall:break-glass",
		}))
	})
}

func TestOpenWatchesAndStreamsHoldNoSeat(t *testing.T) {
	const watchCount = 20
	s := startSeawall(t, shared, "--max-requests-inflight=4")
	namespace, k := startPod(t)
	c := connect(t, s.Endpoint, shared.Admin)
	var watches []openWatch
	for range watchCount {
		watches = append(watches, c.watch(t, configMapsPath(namespace)+"?watch=true"))
	}
	k.Log("started")
	newKubectl(t, s.Endpoint, shared.Admin).start(t, "logs -f app -n "+namespace).expectLine(t, "started")

	waitForMetric(t, s, "seawall_admission_limit_seats", labels{"pool": "reads"}, 4)
	waitForMetric(t, s, "seawall_proxy_open_requests", nil, watchCount+1)
	waitForMetric(t, s, heldSeats, labels{"pool": "reads"}, 0)
	c.expect(t, http.StatusOK, get(configMapsPath(namespace)))
	createConfigMap(t, shared, namespace, "news", "")
	for _, watch := range watches {
		watch.expectAdded(t, "news")
	}
}

func TestBusyWorkloadLeavesRoomForOthers(t *testing.T) {
	const hogs = 90
	s := startSeawall(t, shared, "--queue-timeout=200ms")
	node, version := unique("node"), get("/version")
	createLease(t, node)
	hog := connect(t, s.Endpoint, newAccount(t, shared).newPodToken(t))
	hog.expect(t, http.StatusOK, version)
	send := func(c *client, r request, judge func(response) error) <-chan error {
		verdict := make(chan error, 1)
		go func() {
			got, err := c.try(t.Context(), r)
			verdict <- cmp.Or(err, judge(got))
		}()
		return verdict
	}
	succeeds := func(got response) error { return got.is(http.StatusOK) }

	// While the apiserver answers nothing, the window closes, and whoever has a seat keeps it.
	thaw := freeze(t)
	var verdicts []<-chan error
	waitForMetric(t, s, "seawall_upstream_heavy_limit_seats", nil, 0)
	for range hogs {
		verdicts = append(verdicts, send(hog, version, func(got response) error {
			if got.code == http.StatusOK {
				return nil
			}
			return got.isRefusal(http.StatusTooManyRequests)
		}))
	}
	wantAbove(t, s, rejections, labels{"level": "workloads", "reason": "queue-timeout"}, hogs/2)
	verdicts = append(verdicts,
		send(connect(t, s.Endpoint, newUser(t, shared, "alice")), get("/api"), succeeds),
		send(connect(t, s.Endpoint, newKubelet(t, shared, node)), get(nodeLeasesPath+"/"+node), succeeds))
	waitForMetric(t, s, "seawall_admission_wait_seconds_count", labels{"level": "people"}, 1)
	thaw()
	for _, verdict := range verdicts {
		check(t, <-verdict)
	}
}
