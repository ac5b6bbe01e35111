package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/test/controlplane"
)

// modestStorm is a threshold that a small fleet soon passes. Under the race
// detector it takes many seconds to reach the default.
const modestStorm = "50ms"

func TestStormIsStoppedWithTheAPIServerFrozen(t *testing.T) {
	s := startSeawall(t, shared)
	operator, offender := newCLI(s), newAccount(t, shared)
	operator.apply(t, "storms: {minCostPerSecond: "+modestStorm+"}")
	grant(t, shared, offender.user, authorizationv1.ResourceAttributes{Verb: "list", Resource: "pods"})
	var fleet []*client
	for _, id := range createDaemonSet(t, offender, "agent") {
		fleet = append(fleet, connect(t, s.Endpoint, id))
	}
	list := get("/api/v1/namespaces/" + offender.namespace + "/pods")
	upstreamLists := func() int {
		return apiserverMetric(t, shared, 0, "apiserver_request_total", `,resource="pods",scope="namespace",subresource="",verb="LIST"`)
	}
	listsBefore := upstreamLists()
	var blocked atomic.Bool
	stormThroughOutages(t, fleet, list, &blocked)
	waitForMetric(t, s, "seawall_storm_clients", labels{"workload": offender.user}, agents)
	if upstreamLists() == listsBefore {
		t.Fatal("the apiserver's metric does not count the storm")
	}

	thaw := freeze(t)
	top := query(t, operator, "top", new(policyv1.TopResponse))
	if rows := top.GetUsage(); len(rows) == 0 || rows[0].Workload != offender.user || !rows[0].Storm || rows[0].Clients != agents {
		t.Fatalf("top does not lead with a storm of %d clients of %s: %v", agents, offender.user, top)
	}
	if shown := operator.run(t, "top --once"); !strings.Contains(shown, offender.target()) {
		t.Fatalf("top does not show %s:\n%s", offender.target(), shown)
	}
	added := query(t, operator, "block serviceaccount "+offender.target()+" --for 30m --reason lists-all-pods", new(policyv1.AddBlockResponse))
	blocked.Store(true)
	if got := added.GetImpact().GetClients(); got != agents {
		t.Errorf("the block says that it hits %d clients, want %d", got, agents)
	}
	check(t, fleet[0].do(t, list).isToldToWait("lists-all-pods"))

	s.Kill()
	check(t, s.StartLive(t.Context()))
	if got := operator.blocks(t); len(got) != 1 || !proto.Equal(got[0], added.GetBlock()) {
		t.Fatalf("after a crash the blocks are %v, want %v", got, added.GetBlock())
	}

	thaw()
	check(t, s.WaitReady(t.Context()))
	// The first try may count LISTs that were sent before the block, and lay frozen.
	eventually(t, func() error {
		before := upstreamLists()
		for _, agent := range fleet {
			if err := agent.do(t, list).isToldToWait("lists-all-pods"); err != nil {
				return err
			}
		}
		if leaked := upstreamLists() - before; leaked != 0 {
			return fmt.Errorf("%d LISTs reached the apiserver", leaked)
		}
		return nil
	})
	if got := newKubectl(t, s.Endpoint, shared.Admin).run(t, "delete daemonset agent -n "+offender.namespace, ""); got.status != 0 {
		t.Fatalf("kubectl delete: %s", got.stderr)
	}
	connect(t, shared.Direct(), shared.Admin).expect(t, http.StatusNotFound, get("/apis/apps/v1/namespaces/"+offender.namespace+"/daemonsets/agent"))
}

// createDaemonSet also does its controller's work, and returns the pods' tokens.
// The pods are large, so that a LIST of them is heavy.
func createDaemonSet(t *testing.T, of account, name string) (tokens []controlplane.Identity) {
	t.Helper()
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}, Annotations: map[string]string{"padding": strings.Repeat("x", 200<<10)}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "pause"}}},
	}
	set, err := of.cp.Client.AppsV1().DaemonSets(of.namespace).Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}, metav1.CreateOptions{})
	check(t, err)
	for range agents {
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Name, pod.OwnerReferences = unique(name), []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
		pod, err := of.cp.Client.CoreV1().Pods(of.namespace).Create(t.Context(), pod, metav1.CreateOptions{})
		check(t, err)
		token, err := of.cp.PodToken(t.Context(), pod)
		check(t, err)
		tokens = append(tokens, token)
	}
	return tokens
}

// stormThroughOutages repeats r until the test ends, even with seawall down. Any
// answer to a request that began once blocked was set must be a 429.
func stormThroughOutages(t *testing.T, fleet []*client, r request, blocked *atomic.Bool) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	var storming sync.WaitGroup
	t.Cleanup(func() { cancel(); storming.Wait() })
	for _, c := range fleet {
		storming.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				mustBeRefused := blocked.Load()
				got, err := c.try(ctx, r)
				if err != nil || !mustBeRefused {
					continue
				}
				if err := got.isRefusal(http.StatusTooManyRequests); err != nil {
					t.Errorf("after the block: %v", err)
					return
				}
			}
		})
	}
}
