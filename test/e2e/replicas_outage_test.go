package e2e

import (
	"net/http"
	"strings"
	"testing"
)

// expectReport runs an emergency command, and checks what it says of each replica.
func (set *replicaSet) expectReport(t *testing.T, args string, status int, outcomes ...string) {
	t.Helper()
	got := runToEnd(t, set.members[0].operator.command(t, args), "")
	if got.status != status {
		t.Fatalf("seawall %s: status %d, want %d\n%s%s", args, got.status, status, got.stdout, got.stderr)
	}
	for i, r := range set.members {
		if want := r.address + ": " + outcomes[i]; !strings.Contains(got.stdout, want) {
			t.Fatalf("seawall %s does not report %q:\n%s", args, want, got.stdout)
		}
	}
}

func TestReplicasOutliveEtcdAndMergeWhenItReturns(t *testing.T) {
	t.Parallel()
	set := startReplicas(t)
	first, absent := set.members[0], set.members[2]
	pardoned, early, late := newUser(t, shared, "pardoned"), newUser(t, shared, "early"), newUser(t, shared, "late")
	first.operator.apply(t, `rules: [{name: no-version, match: {nonResourcePaths: [/version]}, deny: {}}]`)
	first.operator.run(t, "block user pardoned --reason by-mistake")
	set.everywhere(t, func(r replica) error { return r.discover(t, pardoned).isToldToWait("by-mistake") })

	set.etcd.Kill()
	set.waitUntilCutOff(t)
	// The commands below start here, so it must remember its peers too.
	first.Kill()
	start(t, first.Seawall)
	for _, r := range set.members {
		check(t, r.discover(t, early).is(http.StatusOK))
		check(t, r.discover(t, pardoned).isToldToWait("by-mistake"))
		connect(t, r.Endpoint, early).expect(t, http.StatusForbidden, get("/version"))
	}
	first.operator.expectFailure(t, "policy apply -f "+policyFile(t, denyDiscovery("refused")), "needs etcd")
	set.expectReport(t, "block user early --reason all-up", 0, "done", "done", "done")
	for _, r := range set.members {
		check(t, r.discover(t, early).isToldToWait("all-up"))
	}

	absent.Kill()
	set.expectReport(t, "block user late --reason one-down", 1, "done", "done", "NOT REACHED")
	set.expectReport(t, "unblock user pardoned", 1, "done", "done", "NOT REACHED")
	start(t, absent.Seawall)
	check(t, absent.discover(t, late).is(http.StatusOK))
	check(t, absent.discover(t, pardoned).isToldToWait("by-mistake"))

	check(t, set.etcd.Start(t.Context()))
	set.waitUntilWhole(t)
	set.everywhere(t, func(r replica) error { return r.discover(t, late).isToldToWait("one-down") })
	set.everywhere(t, func(r replica) error { return r.discover(t, pardoned).is(http.StatusOK) })
	absent.operator.apply(t, denyDiscovery("afterwards"))
	set.everywhere(t, func(r replica) error { return isDeniedBy(t, r.Seawall, "afterwards") })
	set.expectOneHistory(t, 2)
	for _, r := range set.members {
		if got := r.operator.blocks(t); len(got) != 2 {
			t.Errorf("%s ends with the blocks %v, want early and late", r.address, got)
		}
	}
}

func TestFrozenEtcdHoldsUpNoBlock(t *testing.T) {
	t.Parallel()
	set := startReplicas(t)
	offender := newUser(t, shared, "offender")

	// Nothing waits for the replicas to notice: they still believe in etcd.
	check(t, set.etcd.Freeze())
	set.expectReport(t, "block user offender --reason while-frozen", 0, "done", "done", "done")
	for _, r := range set.members {
		check(t, r.discover(t, offender).isToldToWait("while-frozen"))
		check(t, r.discover(t, sam).is(http.StatusOK))
	}
	set.waitUntilCutOff(t)
	set.members[1].operator.expectFailure(t, "policy apply -f "+policyFile(t, denyDiscovery("refused")), "needs etcd")

	check(t, set.etcd.Thaw())
	set.waitUntilWhole(t)
	set.members[1].operator.run(t, "unblock user offender")
	set.everywhere(t, func(r replica) error { return r.discover(t, offender).is(http.StatusOK) })
	set.expectOneHistory(t, 0)
}
