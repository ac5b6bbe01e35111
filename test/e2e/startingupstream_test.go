package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	"seawall.dev/seawall/test/controlplane"
)

// A starting apiserver forbids everyone, seawall's health probe included, until
// it has loaded RBAC.
func TestStartingUpstreamGetsNoRequests(t *testing.T) {
	t.Parallel()
	cp := startControlPlane(t, controlplane.Options{APIServers: 2})
	grant(t, cp, "alice", authorizationv1.ResourceAttributes{Verb: "get", Resource: "namespaces"})
	s := startSeawall(t, cp)
	alice := connect(t, s.Endpoint, newUser(t, cp, "alice"))
	second := cp.APIServers[1]
	// Seawall probes once a second, and may miss the moment in any one restart.
	for range 8 {
		second.Kill()
		waitForMetric(t, s, "seawall_upstream_ready", labels{"upstream": strings.TrimPrefix(second.URL, "https://")}, 0)
		started := make(chan error, 1)
		go func() { started <- second.Start(t.Context()) }()
		var failures []error
		for len(started) == 0 {
			if err := alice.do(t, get("/api/v1/namespaces/default")).is(http.StatusOK); err != nil {
				failures = append(failures, err)
			}
			time.Sleep(10 * time.Millisecond)
		}
		check(t, <-started)
		if len(failures) > 0 {
			t.Fatalf("%d requests failed while one upstream was healthy; the first: %v", len(failures), failures[0])
		}
	}
}
