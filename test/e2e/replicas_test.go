package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func (set *replicaSet) expectOneHistory(t *testing.T, revisions int) {
	t.Helper()
	want := set.members[0].operator.expectRevisions(t, revisions)
	for _, r := range set.members[1:] {
		if got := r.operator.revisions(t); !slices.EqualFunc(got, want, func(a, b *policyv1.Revision) bool { return proto.Equal(a, b) }) {
			t.Errorf("%s has the history %v, want %v", r.address, got, want)
		}
	}
}

func TestChangesReachEveryReplica(t *testing.T) {
	t.Parallel()
	set := startReplicas(t)
	offender := newAccount(t, shared)
	pod, clients := offender.newPodToken(t), map[string]*client{}
	for _, r := range set.members {
		clients[r.address] = connect(t, r.Endpoint, pod)
		clients[r.address].expect(t, http.StatusOK, discovery)
	}
	served := func(got response) error { return got.is(http.StatusOK) }
	waits := func(why string) func(response) error {
		return func(got response) error { return got.isToldToWait(why) }
	}
	steps := []struct {
		name, args string
		want       func(response) error
	}{
		{"apply", "policy apply --force -f " + policyFile(t, denyDiscovery("closed")), func(got response) error { return got.isRefusal(http.StatusForbidden) }},
		{"apply", "policy apply -f " + policyFile(t, "lockdown: {readmitOver: 1s}"), served},
		{"block", "block serviceaccount " + offender.target() + " --reason too-eager", waits("too-eager")},
		{"unblock", "unblock serviceaccount " + offender.target(), served},
		{"lockdown", "lockdown --reason overloaded", waits("overloaded")},
		{"lift, with 1s of readmission", "lockdown lift", served},
	}
	for i, step := range steps {
		began := time.Now()
		set.members[i%len(set.members)].operator.run(t, step.args)
		returned := time.Since(began)
		set.everywhere(t, func(r replica) error { return step.want(clients[r.address].do(t, discovery)) })
		t.Logf("%s: the command took %v, and every replica had acted after %v", step.name, returned.Round(time.Millisecond), time.Since(began).Round(time.Millisecond))
	}
	set.expectOneHistory(t, 2)
	set.everywhere(t, func(r replica) error {
		if got := r.operator.changes(t); len(got) != len(steps) {
			return fmt.Errorf("%s records %v, want %d changes", r.address, got, len(steps))
		}
		return nil
	})
}

func TestConcurrentAppliesHaveOneWinner(t *testing.T) {
	t.Parallel()
	set := startReplicas(t)
	var apis []policyv1.PolicyServiceClient
	for _, r := range set.members {
		apis = append(apis, policyv1.NewPolicyServiceClient(r.dial(t, r.newAdmin(t))))
	}
	const rounds = 5
	for round := range uint64(rounds) {
		rule := func(i int) string { return fmt.Sprintf("round-%d-by-%d", round, i) }
		errs := make([]error, 2*len(apis))
		var applying sync.WaitGroup
		for i := range errs {
			applying.Go(func() {
				_, errs[i] = apis[i%len(apis)].ApplyPolicy(patientContext(t), &policyv1.ApplyPolicyRequest{
					Document: policyHeader + denyDiscovery(rule(i)), ExpectedRevision: &round, Force: true,
				})
			})
		}
		applying.Wait()
		winner := slices.Index(errs, nil)
		for i, err := range errs {
			if winner < 0 || i != winner && status.Code(err) != codes.Aborted {
				t.Fatalf("round %d gave %v, want one success and the rest aborted", round, errs)
			}
		}
		set.everywhere(t, func(r replica) error { return isDeniedBy(t, r.Seawall, rule(winner)) })
	}
	set.expectOneHistory(t, rounds)
}

func TestStateCarriesOverWhenAReplicaJoins(t *testing.T) {
	t.Parallel()
	// runAlone returns the data directory of a seawall that never had etcd.
	runAlone := func(blocked string, rules ...string) string {
		s := startSeawall(t, shared)
		for _, rule := range rules {
			newCLI(s).apply(t, denyDiscovery(rule))
		}
		newCLI(s).run(t, "block user "+blocked+" --reason from-before")
		check(t, s.Stop())
		return s.Files.DataDir
	}
	first, late := runAlone("exporter", "older", "newer"), runAlone("importer", "its-own")
	set := newReplicaSet(t)
	set.add(t)
	set.addWithData(t, first)
	set.everywhere(t, func(r replica) error { return isDeniedBy(t, r.Seawall, "newer") })

	set.addWithData(t, late)
	set.everywhere(t, func(r replica) error { return isDeniedBy(t, r.Seawall, "newer") })
	set.expectOneHistory(t, 2)
	saved, err := os.ReadFile(filepath.Join(set.members[2].Files.DataDir, "policy-before-joining.yaml"))
	if check(t, err); !strings.Contains(string(saved), "its-own") {
		t.Errorf("the late joiner saved %q, want its own policy", saved)
	}
	set.members[0].operator.apply(t, "rules: []")
	for _, user := range []string{"exporter", "importer"} {
		id := newUser(t, shared, user)
		set.everywhere(t, func(r replica) error { return r.discover(t, id).isToldToWait("from-before") })
	}
}

func TestFreshReplicaWithTheOldPolicyFileUndoesNothing(t *testing.T) {
	t.Parallel()
	set, file := newReplicaSet(t), "--policy="+policyFile(t, denyDiscovery("from-file"))
	first := set.add(t, file)
	set.waitUntilWhole(t)
	check(t, isDeniedBy(t, first.Seawall, "from-file"))
	first.operator.apply(t, denyDiscovery("from-api"))

	set.add(t, file)
	set.waitUntilWhole(t)
	set.everywhere(t, func(r replica) error { return isDeniedBy(t, r.Seawall, "from-api") })
	set.expectOneHistory(t, 2)

	set.add(t, "--policy="+policyFile(t, denyDiscovery("from-edit")))
	set.everywhere(t, func(r replica) error { return isDeniedBy(t, r.Seawall, "from-edit") })
	set.expectOneHistory(t, 3)
}
