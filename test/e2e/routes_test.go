package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"seawall.dev/seawall/test/controlplane"
)

func TestRoutesReachOnlyTheirGroup(t *testing.T) {
	t.Parallel()
	cp := startControlPlane(t, controlplane.Options{APIServers: 2})
	s := startSeawallWith(t, cp, controlplane.SeawallOptions{
		Upstreams: []string{cp.APIServers[0].URL},
		Flags:     []string{"--upstream-group=spare=" + cp.APIServers[1].URL},
	})
	waitForMetric(t, s, "seawall_upstream_ready", nil, 2)
	newCLI(s).apply(t, `
rules:
  - {name: by-rule, match: {users: [exporter]}, route: spare}
  - {name: rule-beats-level, match: {users: [fixer]}, route: default}
  - {name: only-observed, match: {users: [watched]}, route: spare, observe: true}
levels:
  - {name: lowest, users: [batch, fixer], route: spare}
`)

	// Nothing else asks for this resource, so the apiservers' counts are exact.
	const requests = 6
	var want [2]int
	for user, server := range map[string]int{"unrouted": 0, "exporter": 1, "batch": 1, "fixer": 0, "watched": 0} {
		c := connect(t, s.Endpoint, newUser(t, cp, user, "system:masters"))
		for range requests {
			c.expect(t, http.StatusOK, get("/api/v1/podtemplates"))
		}
		want[server] += requests
		eventually(t, func() error {
			var got [2]int
			for i := range got {
				got[i] = apiserverMetric(t, cp, i, "apiserver_request_total", `,resource="podtemplates"`)
			}
			if got != want {
				return fmt.Errorf("after %s the apiservers have served %v, want %v", user, got, want)
			}
			return nil
		})
	}
}
