//go:build extended

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"seawall.dev/seawall/test/controlplane"
)

// waitUntilBalancedTo opens connections until one reaches server, which it knows by when it started.
func waitUntilBalancedTo(t *testing.T, cp *controlplane.ControlPlane, balancer *controlplane.Balancer, server *controlplane.APIServer) {
	t.Helper()
	startOf := func(to controlplane.Endpoint) string {
		page := connect(t, to, cp.Admin).expect(t, http.StatusOK, get("/metrics"))
		_, rest, found := strings.Cut(string(page.body), "\nprocess_start_time_seconds ")
		if !found {
			t.Fatalf("%s does not say when it started", to.URL)
		}
		start, _, _ := strings.Cut(rest, "\n")
		return start
	}
	want := startOf(server.Endpoint)
	eventually(t, func() error {
		if got := startOf(balancer.Endpoint); got != want {
			return fmt.Errorf("the balancer leads to an apiserver that started at %s, want %s", got, want)
		}
		return nil
	})
}

// A managed cluster gives out one address, of a balancer.
func TestOneUpstreamThatIsABalancer(t *testing.T) {
	cp := startControlPlane(t, controlplane.Options{APIServers: 2, APIServerFlags: []string{"--shutdown-delay-duration=4s"}})
	balancer, err := cp.StartBalancer(t.Context(), cp.APIServers[0].Endpoint, cp.APIServers[1].Endpoint)
	check(t, err)
	namespace := newNamespace(t, cp)
	_, token := newReader(t, cp, anyPod)
	s := startMirror(t, cp, controlplane.SeawallOptions{
		TokensOnly: true, Upstreams: []string{balancer.URL}, Flags: []string{"--mirror=pods", "--policy=" + policyFile(t, eagerMirror)},
	}, 2)
	reader, pods := connect(t, s.Endpoint, token), "/api/v1/namespaces/"+namespace+"/pods"
	watch, seen := reader.watch(t, pods+"?watch=true&resourceVersion=0"), "0"
	waitForMetric(t, s, "seawall_mirror_copy_watches", nil, 1)

	reads, fromMemory := 0, 0
	// Whichever apiserver takes the write, a consistent read has it.
	readsOwnWrite := func(writer *controlplane.APIServer) {
		t.Helper()
		name := unique("pod")
		manifest := fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"containers": [{"name": "main", "image": "pause"}]}}`, name)
		admin := connect(t, writer.Endpoint, cp.Admin)
		admin.expect(t, http.StatusCreated, post(pods, "application/json", []byte(manifest)))
		admin.expect(t, http.StatusCreated, postConfigMap(namespace, name)) // the proof now needs a bookmark
		got := reader.expect(t, http.StatusOK, get(pods))
		if reads++; mirrored(got.header) {
			fromMemory++
		}
		if !strings.Contains(string(got.body), `"`+name+`"`) {
			t.Errorf("a consistent LIST lacks %s", name)
		}
		event, err := watch.next()
		if errors.Is(err, io.EOF) { // a clean end, after which an informer resumes
			t.Log("the watch was ended")
			watch = reader.watch(t, pods+"?watch=true&resourceVersion="+seen)
			event, err = watch.next()
		}
		if seen = event.Object.ResourceVersion; err != nil || event.Type != "ADDED" || event.Object.Name != name {
			t.Fatalf("the watch gave %s %q, %v; want ADDED %q", event.Type, event.Object.Name, err, name)
		}
	}
	for i, server := range cp.APIServers {
		other := cp.APIServers[1-i]
		for range 3 {
			readsOwnWrite(server)
			readsOwnWrite(other)
		}
		restarted := make(chan error, 1)
		go func() { restarted <- server.Restart(t.Context()) }()
		for len(restarted) == 0 {
			readsOwnWrite(other)
		}
		check(t, <-restarted)
		waitUntilBalancedTo(t, cp, balancer, server)
	}
	if t.Logf("%d of %d consistent LISTs came from memory", fromMemory, reads); 2*fromMemory < reads {
		t.Error("the mirror got too few proofs")
	}
	if upstreams := strings.Count(newCLI(s).run(t, "top --once"), "\nUpstream "); upstreams != 1 {
		t.Errorf("top shows %d upstreams", upstreams)
	}
}
