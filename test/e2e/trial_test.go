package e2e

import (
	"fmt"
	"strings"
	"testing"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func (c cli) try(t *testing.T, rule, within string) {
	t.Helper()
	c.run(t, "policy apply --force --confirm-within "+within+" -f "+policyFile(t, denyDiscovery(rule)))
}

func TestATrialEndsByConfirmationOrByItsDeadline(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	operator := newCLI(s)
	operator.try(t, "kept", "1h")
	s.Kill()
	start(t, s)
	for _, command := range []string{"policy history", "top --once"} {
		if got := operator.run(t, command); !strings.Contains(got, "1 is rolled back to 0 in") {
			t.Errorf("%s does not show the deadline:\n%s", command, got)
		}
	}
	operator.expectFailure(t, "policy apply -f "+policyFile(t, "rules: []"), "is on trial")
	operator.run(t, "policy confirm 1")

	operator.try(t, "forgotten", "1s")
	s.Kill()
	start(t, s)
	eventually(t, func() error { return isDeniedBy(t, s, "kept") })
	operator.expectFailure(t, "policy confirm", "too late")
	operator.expectFailure(t, "policy rollback", "already rolled back")
	operator.expectRevisions(t, 4)
}

func TestReplicasDropAnUnconfirmedPolicyWithoutEtcd(t *testing.T) {
	t.Parallel()
	set := newReplicaSet(t)
	first, second := set.add(t), set.add(t)
	set.waitUntilWhole(t)
	first.operator.try(t, "good", "1h")
	second.operator.run(t, "policy confirm")
	first.operator.try(t, "forgotten", "8s")
	set.everywhere(t, func(r replica) error { return isDeniedBy(t, r.Seawall, "forgotten") })

	set.etcd.Kill()
	set.everywhere(t, func(r replica) error { return isDeniedBy(t, r.Seawall, "good") })
	second.Kill()
	start(t, second.Seawall)
	check(t, isDeniedBy(t, second.Seawall, "good"))
	if top := query(t, second.operator, "top", new(policyv1.TopResponse)); top.GetRevision() != 2 || top.GetUnconfirmed().GetNumber() != 3 {
		t.Errorf("top gave %v, want revision 2 in force and 3 unconfirmed", top)
	}

	check(t, set.etcd.Start(t.Context()))
	set.everywhere(t, func(r replica) error {
		if got := r.operator.revisions(t); len(got) != 4 {
			return fmt.Errorf("the history is %v, want one rollback", got)
		}
		return isDeniedBy(t, r.Seawall, "good")
	})
	set.expectOneHistory(t, 4)
}
