package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/test/controlplane"
)

func TestTheModeChangesEverywhereWithoutARestart(t *testing.T) {
	t.Parallel()
	flags := []string{"--observe", "--policy=" + policyFile(t, denyDiscovery("closed"))}
	for name, join := range map[string]func(*testing.T) []*controlplane.Seawall{
		"through etcd": func(t *testing.T) []*controlplane.Seawall {
			set := newReplicaSet(t)
			replicas := []*controlplane.Seawall{set.add(t, flags...).Seawall, set.add(t, flags...).Seawall}
			set.waitUntilWhole(t)
			return replicas
		},
		"directly": func(t *testing.T) []*controlplane.Seawall {
			replicas, _ := newDirectReplicas(t, flags...)
			for _, s := range replicas {
				start(t, s)
			}
			return replicas
		},
	} {
		t.Run(name, func(t *testing.T) {
			replicas, pod := join(t), newAccount(t, shared).newPodToken(t)
			expect := func(code, observing int) {
				t.Helper()
				for _, s := range replicas {
					waitForMetric(t, s, "seawall_observe_enabled", nil, observing)
					connect(t, s.Endpoint, pod).expect(t, code, discovery)
				}
			}
			expect(http.StatusOK, 1)
			newCLI(replicas[0]).run(t, "mode enforce --reason storm")
			expect(http.StatusForbidden, 0)
			check(t, replicas[1].Restart(t.Context()))
			expect(http.StatusForbidden, 0)
			newCLI(replicas[0]).run(t, "mode observe --reason over")
			expect(http.StatusOK, 1)
			if top := newCLI(replicas[1]).run(t, "top --once"); !strings.Contains(top, "whatever --observe says: over") {
				t.Errorf("top does not tell of the command:\n%s", top)
			}
			newCLI(replicas[0]).run(t, "mode enforce")
			expect(http.StatusForbidden, 0)
			newCLI(replicas[1]).run(t, "mode default")
			expect(http.StatusOK, 1)
			changes := newCLI(replicas[1]).changes(t)
			for action, reason := range map[string]string{"set the mode to enforce": "storm", "set the mode to observe": "over"} {
				if !slices.ContainsFunc(changes, func(c *policyv1.Change) bool {
					return c.GetAction() == action && c.GetReason() == reason && c.GetWho() != ""
				}) {
					t.Errorf("%q is not in the audit: %v", action, changes)
				}
			}
		})
	}
}

func TestTheMirrorFollowsTheMode(t *testing.T) {
	s := startMirror(t, shared, controlplane.SeawallOptions{Flags: []string{"--observe", "--mirror=nodes"}}, 0)
	c, nodes := connect(t, s.Endpoint, shared.Admin), get("/api/v1/nodes?resourceVersion=0")
	for range 2 {
		newCLI(s).run(t, "mode enforce")
		waitForCopies(t, s, "open", 2)
		eventually(t, func() error { return c.do(t, nodes).isMirrored() })
		watch := c.record(t, get("/api/v1/nodes?watch=1&resourceVersion=0"))

		newCLI(s).run(t, "mode observe")
		if got := c.expect(t, http.StatusOK, nodes); mirrored(got.header) {
			t.Error("an observing seawall answers from memory")
		}
		watch.awaitCleanEnd(t)
		waitForCopies(t, s, "open", 0)
	}
}
