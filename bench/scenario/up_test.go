package scenario

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"seawall.dev/seawall/bench/report"
)

// An invitation uses the playground once it has been told how to.
type invitation struct{ use func() }

func (i invitation) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("Seawall is at")) {
		i.use()
	}
	return len(p), nil
}

func TestUpLeavesAKubeconfigThatGoesThroughSeawall(t *testing.T) {
	t.Parallel()
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var answer []byte
	var kubectlErr error
	err := Setup{Nodes: 1}.inLab(ctx, Run{Progress: report.NewProgress(t.Output())}, func(l *lab) error {
		return l.stayUp(ctx, invitation{func() {
			defer interrupt()
			answer, kubectlErr = exec.CommandContext(ctx, l.cp.Tools.Kubectl, "--kubeconfig", filepath.Join(l.cp.Dir, "scraper.kubeconfig"),
				"--cache-dir", t.TempDir(), "auth", "whoami", "-v=6").CombinedOutput()
			if bytes.Contains(answer, []byte(l.cp.Direct().URL)) {
				t.Errorf("kubectl went directly:\n%s", answer)
			}
		}})
	})
	if err := errors.Join(err, kubectlErr); err != nil || !bytes.Contains(answer, []byte("system:serviceaccount:monitoring:scraper")) {
		t.Errorf("it ended with %v, and kubectl said:\n%s", err, answer)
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
