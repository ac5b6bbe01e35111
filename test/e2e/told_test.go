package e2e

import (
	"strings"
	"testing"
)

func TestABlockedKubectlSaysWhyWithoutRetrying(t *testing.T) {
	t.Parallel()
	const reason = "lists-all-pods"
	s, name, namespace := startSeawall(t, shared), unique("impatient"), newNamespace(t, shared)
	createConfigMap(t, shared, namespace, "present", "")
	id := newUser(t, shared, name, "system:masters")
	warm := newKubectl(t, s.Endpoint, id)
	watching := warm.start(t, "get configmaps --watch --no-headers -n "+namespace)
	watching.nextLine(t)
	waitForMetric(t, s, "seawall_proxy_open_requests", labels{"kind": "watch"}, 1)

	newCLI(s).run(t, "block user "+name+" --reason "+reason)
	for line := ""; !strings.Contains(line, reason); {
		line = watching.nextLine(t)
	}
	// Told to retry, each would outlast the test's patience. A cold one fails in discovery.
	for _, k := range []kubectl{warm, newKubectl(t, s.Endpoint, id)} {
		for _, args := range []string{"get pods", "auth can-i list pods"} {
			if got := k.run(t, args, ""); got.status != 1 || !strings.Contains(got.stderr, reason) {
				t.Errorf("kubectl %s: %+v", args, got)
			}
		}
	}
}
