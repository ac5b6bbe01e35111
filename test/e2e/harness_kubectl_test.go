package e2e

import (
	"bufio"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"seawall.dev/seawall/test/controlplane"
)

// A kubectl runs the real program, with none of the caller's environment.
type kubectl struct{ env []string }

func newKubectl(t *testing.T, to controlplane.Endpoint, id controlplane.Identity, env ...string) kubectl {
	t.Helper()
	home := t.TempDir()
	kubeconfig := filepath.Join(home, "kubeconfig")
	check(t, to.WriteKubeconfig(kubeconfig, id))
	return kubectl{env: append([]string{"HOME=" + home, "KUBECONFIG=" + kubeconfig}, env...)}
}

func (k kubectl) command(t *testing.T, args string) *exec.Cmd {
	cmd := exec.CommandContext(patientContext(t), shared.Tools.Kubectl, strings.Fields(args)...)
	cmd.Env = k.env
	return cmd
}

// run splits args at spaces.
func (k kubectl) run(t *testing.T, args, stdin string) outcome {
	t.Helper()
	return runToEnd(t, k.command(t, args), stdin)
}

// A runningKubectl lasts until its test ends.
type runningKubectl struct{ stdout *bufio.Reader }

func (k kubectl) start(t *testing.T, args string) runningKubectl {
	t.Helper()
	cmd := k.command(t, args)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
	return runningKubectl{bufio.NewReader(stdout)}
}

func (k runningKubectl) nextLine(t *testing.T) string {
	t.Helper()
	line, err := k.stdout.ReadString('\n')
	if err != nil {
		t.Fatalf("kubectl ended after %q: %v", line, err)
	}
	return strings.TrimSuffix(line, "\n")
}

func (k runningKubectl) expectLine(t *testing.T, want string) {
	t.Helper()
	if got := k.nextLine(t); got != want {
		t.Fatalf("kubectl printed %q, want %q", got, want)
	}
}
