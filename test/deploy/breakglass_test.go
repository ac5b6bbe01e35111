package deploy

import (
	"fmt"
	"net/http"
	"testing"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

func TestBreakGlassIsAllowedAndExempt(t *testing.T) {
	t.Parallel()
	seawall := startSeawall(t)
	oncall, err := cluster.User(pki.Subject{User: "oncall", Groups: []string{"seawall:break-glass"}})
	check(t, err)
	exempt, err := cluster.Client.FlowcontrolV1().PriorityLevelConfigurations().Get(t.Context(), "exempt", metav1.GetOptions{})
	check(t, err)
	if exempt.Spec.Type != flowcontrolv1.PriorityLevelEnablementExempt {
		t.Fatalf("the level exempt has the type %s", exempt.Spec.Type)
	}
	// The apiserver names the level that it gave a request.
	wait := func(endpoint controlplane.Endpoint, path string, code int, wantExempt bool) {
		t.Helper()
		eventually(t, func() error {
			level := waitForCode(t, endpoint, oncall, path, code).header.Get(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID)
			if level == "" || (level == string(exempt.UID)) != wantExempt {
				return fmt.Errorf("GET %s%s got level %q; exempt is %q", endpoint.URL, path, level, exempt.UID)
			}
			return nil
		})
	}

	wait(seawall.Endpoint, "/api/v1/nodes", http.StatusForbidden, false)
	run(t, command(t, cluster.Tools.Kubectl, "apply", "-f", "deploy/break-glass.yaml"))
	for _, endpoint := range []controlplane.Endpoint{seawall.Endpoint, cluster.Direct()} {
		for _, path := range []string{"/api/v1/nodes", "/apis/apps/v1/namespaces/default/daemonsets", "/apis"} {
			wait(endpoint, path, http.StatusOK, true)
		}
	}
	run(t, command(t, cluster.Tools.Kubectl, "delete", "-f", "deploy/break-glass.yaml"))
	wait(seawall.Endpoint, "/api/v1/nodes", http.StatusForbidden, false)
}
