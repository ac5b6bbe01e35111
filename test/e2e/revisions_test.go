package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

// denyDiscovery returns rules whose refusal tells which policy is in force.
func denyDiscovery(name string) string {
	return fmt.Sprintf("rules:\n  - name: %s\n    match: {nonResourcePaths: [/api]}\n    deny: {}\n", name)
}

func isDeniedBy(t *testing.T, s *controlplane.Seawall, rule string) error {
	t.Helper()
	got := connect(t, s.Endpoint, shared.Admin).do(t, discovery)
	if !strings.Contains(string(got.body), rule) {
		return fmt.Errorf("got %s, want a denial by %s", got, rule)
	}
	return got.isRefusal(http.StatusForbidden)
}

func (c cli) expectRevisions(t *testing.T, want int) []*policyv1.Revision {
	t.Helper()
	got := c.revisions(t)
	if len(got) != want {
		t.Fatalf("the history is %v, want %d revisions", got, want)
	}
	return got
}

func TestApplyAndRollBack(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	operator, admin := newCLI(s), connect(t, s.Endpoint, shared.Admin)
	first, second := policyFile(t, "# Why it is so.\n"+denyDiscovery("first")), policyFile(t, denyDiscovery("second"))

	if trial := query(t, operator, "policy apply --force --dry-run -f "+first, new(policyv1.ApplyPolicyResponse)); !trial.GetChanged() || trial.GetRevision().GetNumber() != 1 {
		t.Errorf("a dry run gave %v, want revision 1", trial)
	}
	admin.expect(t, http.StatusOK, discovery)
	operator.run(t, "policy apply --force --if-revision 0 --reason one -f "+first)
	check(t, isDeniedBy(t, s, "first"))

	if again := query(t, operator, "policy apply -f "+first, new(policyv1.ApplyPolicyResponse)); again.GetChanged() {
		t.Errorf("the same policy made %v", again)
	}
	operator.expectFailure(t, "policy apply --if-revision 0 -f "+second, "at revision 1")
	operator.expectFailure(t, "policy apply -f "+policyFile(t, "rules: [{name: lost, match: {}, route: nowhere}]"), "rules[0].route")
	check(t, isDeniedBy(t, s, "first"))

	operator.run(t, "policy apply --if-revision 1 --reason two -f "+second)
	check(t, isDeniedBy(t, s, "second"))
	operator.run(t, "policy rollback --reason three")
	check(t, isDeniedBy(t, s, "first"))
	want, err := os.ReadFile(first)
	check(t, err)
	if got := operator.run(t, "policy get"); got != string(want) {
		t.Errorf("policy get printed %q, want %q", got, want)
	}
	operator.run(t, "policy rollback 0 --reason four")
	admin.expect(t, http.StatusOK, discovery)

	history := operator.expectRevisions(t, 4)
	for i, reason := range []string{"one", "two", "three", "four"} {
		if got := history[i]; got.GetNumber() != uint64(i+1) || got.GetChange().GetReason() != reason {
			t.Errorf("got %v, want revision %d with reason %q", got, i+1, reason)
		}
	}
}

func TestRestartAppliesThePolicyFileOnlyIfItChanged(t *testing.T) {
	t.Parallel()
	file := policyFile(t, denyDiscovery("from-file"))
	s := startSeawall(t, shared, "--policy="+file)
	operator := newCLI(s)
	check(t, isDeniedBy(t, s, "from-file"))
	operator.apply(t, denyDiscovery("from-api"))
	operator.run(t, "block user intruder --reason unknown")

	original := policyHeader + denyDiscovery("from-file")
	for _, tt := range []struct {
		name, content, rule string
		revisions           int
	}{
		{"unchanged", original, "from-api", 2},
		{"saved by another editor", "\ufeff" + strings.ReplaceAll("# A comment.\n---\n"+original, "\n", "\r\n"), "from-api", 2},
		{"changed", policyHeader + denyDiscovery("from-edit"), "from-edit", 3},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s.Kill()
			check(t, pki.ReplaceFile(file, []byte(tt.content)))
			start(t, s)
			check(t, isDeniedBy(t, s, tt.rule))
			operator.expectRevisions(t, tt.revisions)
		})
	}
	if got := operator.blocks(t); len(got) != 1 {
		t.Errorf("the blocks are %v, want the one from before", got)
	}
}

func TestPolicyFollowsAConfigMapVolume(t *testing.T) {
	t.Parallel()
	volume := t.TempDir()
	in := func(name string) string { return filepath.Join(volume, name) }
	// As a kubelet does it: the file's own link never changes.
	publish := func(rule string) {
		check(t, os.Mkdir(in(".."+rule), 0o700))
		check(t, os.WriteFile(in(".."+rule+"/policy.yaml"), []byte(policyHeader+denyDiscovery(rule)), 0o600))
		check(t, os.Symlink(".."+rule, in("..data_tmp")))
		check(t, os.Rename(in("..data_tmp"), in("..data")))
	}
	publish("first")
	check(t, os.Symlink("..data/policy.yaml", in("policy.yaml")))
	s := startSeawall(t, shared, "--policy="+in("policy.yaml"))
	check(t, isDeniedBy(t, s, "first"))

	publish("second")
	check(t, os.RemoveAll(in("..first")))
	eventually(t, func() error { return isDeniedBy(t, s, "second") })
	if who := newCLI(s).expectRevisions(t, 2)[1].GetChange().GetWho(); !strings.Contains(who, in("policy.yaml")) {
		t.Errorf("the revision is by %q, want the file", who)
	}
}
