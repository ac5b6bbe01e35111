package e2e

import (
	"net/http"
	"strings"
	"testing"
)

func TestAPolicyThatEtcdCannotHoldIsRefusedAndHoldsNothingUp(t *testing.T) {
	t.Parallel()
	padded := func(name, with string) string {
		return denyDiscovery(name) + "\n# " + strings.Repeat(with, 900<<10) + "\n"
	}
	lone := startSeawall(t, shared)
	newCLI(lone).apply(t, denyDiscovery("superseded"))
	newCLI(lone).apply(t, padded("before-joining", `"`))
	check(t, stopSeawall(lone))

	set := newReplicaSet(t)
	set.addWithData(t, lone.Files.DataDir)
	joined, other := set.members[0], set.add(t)
	check(t, isDeniedBy(t, joined.Seawall, "before-joining"))
	waitForMetric(t, joined.Seawall, "seawall_replicas_etcd_connected", nil, 1)
	newCLI(joined.Seawall).run(t, "block user held-up --reason still-shared")
	eventually(t, func() error { return other.discover(t, newUser(t, shared, "held-up")).isToldToWait("still-shared") })
	check(t, other.discover(t, newUser(t, shared, "anyone")).is(http.StatusOK))

	joined.operator.expectFailure(t, patientApply+policyFile(t, padded("too-large", `\`)), "larger than etcd accepts")
	joined.operator.apply(t, padded("fits", "<"))
	set.everywhere(t, func(r replica) error { return isDeniedBy(t, r.Seawall, "fits") })

	late := set.add(t, "--policy="+policyFile(t, padded("from-a-file", `"`)))
	waitForLog(t, late.Seawall, "the file's refusal", func(e logEntry) bool { return e.Msg == "cannot apply the policy file" })
	waitForMetric(t, late.Seawall, "seawall_replicas_etcd_connected", nil, 1)
	check(t, isDeniedBy(t, late.Seawall, "fits"))
}
