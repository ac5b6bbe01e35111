package scenario

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	"seawall.dev/seawall/bench/load"
)

func TestDifferencesAreFoundWithoutShowingTheToken(t *testing.T) {
	token := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: "secret"}}
	otherExtra, otherToken, later := token.DeepCopy(), token.DeepCopy(), token.DeepCopy()
	otherExtra.Status.User.Extra = map[string]authenticationv1.ExtraValue{"pod": {"other"}}
	otherToken.Spec.Token = "another secret"
	later.Generation++

	access := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Name: "node-1"},
	}}
	otherReason, otherNode := access.DeepCopy(), access.DeepCopy()
	otherReason.Status.Reason = "other"
	otherNode.Spec.ResourceAttributes.Name = "node-2"

	for _, tt := range []struct {
		name, difference string
		differs          bool
	}{
		{"metadata", tokenDifference(later, token), false},
		{"extra", tokenDifference(otherExtra, token), true},
		{"echoed token", tokenDifference(otherToken, token), true},
		{"same access", accessDifference(access.DeepCopy(), access), false},
		{"reason", accessDifference(otherReason, access), true},
		{"echoed node", accessDifference(otherNode, access), true},
	} {
		if (tt.difference != "") != tt.differs || strings.Contains(tt.difference, "secret") {
			t.Errorf("%s: difference = %q, want one: %t, and no token", tt.name, tt.difference, tt.differs)
		}
	}
}

func TestCorrectnessPassesOnlyIfEverythingWasComparedAndEqual(t *testing.T) {
	for _, tt := range []struct {
		name        string
		differences []string
		unanswered  int
		pass        bool
	}{
		{"equal", []string{"", ""}, 0, true},
		{"one differs", []string{"", "wrong", ""}, 0, false},
		{"nothing compared", nil, 0, false},
		{"one unanswered", []string{""}, 1, false},
	} {
		tallies := make([]tally, 1)
		for _, difference := range tt.differences {
			tallies[0].add("node-1", difference)
		}
		err := judgeAnswers(io.Discard, []visitor{{name: "Scraper"}}, tallies, load.Summary{Failed: tt.unanswered}, usage{})
		if (err == nil) != tt.pass {
			t.Errorf("%s: error = %v, want a pass: %t", tt.name, err, tt.pass)
		}
	}
}

func TestFairnessPassesOnlyIfTheLooperAloneIsPaced(t *testing.T) {
	throttled := func(n int) load.Summary {
		return load.Summary{Sent: 10, Failed: n, Failures: map[load.Cause]load.Failures{load.Throttled: {Count: n}}}
	}
	for _, tt := range []struct {
		name   string
		result fairnessResult
		pass   bool
	}{
		{"paced", fairnessResult{looper: throttled(8)}, true},
		{"not throttled", fairnessResult{looper: throttled(0)}, false},
		{"shut out", fairnessResult{looper: throttled(10)}, false},
		{"sibling throttled", fairnessResult{looper: throttled(8), siblings: throttled(1)}, false},
		{"lease throttled", fairnessResult{looper: throttled(8), leases: throttled(1)}, false},
	} {
		if err := tt.result.judge(); (err == nil) != tt.pass {
			t.Errorf("%s: error = %v, want a pass: %t", tt.name, err, tt.pass)
		}
	}
}

func TestClaimRemovesLeftoversButNotFilesInUse(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "kubeconfig")
	write := func() {
		if err := os.WriteFile(file, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write()
	release, err := claimDirectory(dir)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(file); err == nil {
		t.Error("a leftover file survived the claim")
	}
	write()
	if _, err := claimDirectory(dir); err == nil {
		t.Error("a second claim succeeded")
	}
	if _, err := os.Stat(file); err != nil {
		t.Errorf("a second claim removed a file in use: %v", err)
	}
	if err := release(); err != nil {
		t.Error(err)
	}
}
