package e2e

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"

	"seawall.dev/seawall/test/controlplane"
)

// newDirectReplicas returns two that are joined by --peers, and not started, with their names.
func newDirectReplicas(t *testing.T, flags ...string) (replicas []*controlplane.Seawall, names []string) {
	t.Helper()
	for range 2 {
		address, err := controlplane.FreeAddress()
		check(t, err)
		names = append(names, address)
	}
	serving, err := shared.ServingCA.IssueServing("seawall")
	check(t, err)
	for _, name := range names {
		s := newSeawall(t, shared, controlplane.SeawallOptions{Flags: append([]string{"--peer-listen=" + name, "--peers=" + strings.Join(names, ",")}, flags...)})
		check(t, serving.Write(s.Files.ServingCert, s.Files.ServingKey))
		replicas = append(replicas, s)
	}
	return replicas, names
}

func TestReplicasWithoutEtcdShareBlocksAndNameWhomTheyMiss(t *testing.T) {
	t.Parallel()
	replicas, names := newDirectReplicas(t, "--policy="+policyFile(t, "lockdown: {readmitOver: 1s}"))
	first, second := replicas[0], replicas[1]
	offender := newAccount(t, shared)
	pod, block := offender.newPodToken(t), "block serviceaccount "+offender.target()+" --reason too-eager"
	start(t, first)
	newCLI(first).expectFailure(t, block, "1 of 2 replicas did not get the change")
	for _, args := range []string{"top --once", "report"} {
		if got := newCLI(first).run(t, args); !strings.Contains(got, names[1]) {
			t.Errorf("%s does not name the replica that is down:\n%s", args, got)
		}
	}
	waitForMetric(t, first, "seawall_replicas_missing_peers", nil, 1)

	start(t, second)
	eventually(t, func() error { return connect(t, second.Endpoint, pod).do(t, discovery).isToldToWait("too-eager") })
	for _, step := range []struct {
		args string
		code int
	}{{"unblock serviceaccount " + offender.target(), http.StatusOK}, {"lockdown --reason overloaded", http.StatusTooManyRequests}} {
		if got := newCLI(second).run(t, step.args); !strings.Contains(got, names[0]+": done") {
			t.Errorf("%s prints\n%s", step.args, got)
		}
		connect(t, first.Endpoint, pod).expect(t, step.code, discovery)
	}
	if got := newCLI(first).run(t, "top --once") + newCLI(first).run(t, "report"); !strings.Contains(got, "showing 2 of 2") || strings.Contains(got, "left out") {
		t.Errorf("top and report print\n%s", got)
	}
	newCLI(first).expectFailure(t, "policy apply -f "+policyFile(t, "rules: []"), "from --policy alone")

	// As when a pod with no volume is replaced.
	first.Kill()
	check(t, os.RemoveAll(first.Files.DataDir))
	start(t, first)
	eventually(t, func() error { return connect(t, first.Endpoint, pod).do(t, discovery).isToldToWait("overloaded") })
}

func TestAReplicaWithAnotherKeyIsNotBelieved(t *testing.T) {
	t.Parallel()
	replicas, _ := newDirectReplicas(t, "--policy="+policyFile(t, "rules: []"))
	other, err := shared.ServingCA.IssueServing("seawall")
	check(t, errors.Join(err, other.Write(replicas[1].Files.ServingCert, replicas[1].Files.ServingKey)))
	start(t, replicas[0])
	start(t, replicas[1])
	newCLI(replicas[1]).expectFailure(t, "block user alice --reason forged", "did not get the change")
	if got := newCLI(replicas[0]).blocks(t); len(got) != 0 || !strings.Contains(replicas[1].Log(), "the same --tls-private-key-file") {
		t.Errorf("the first has the blocks %v, and the second logs\n%s", got, replicas[1].Log())
	}
}
