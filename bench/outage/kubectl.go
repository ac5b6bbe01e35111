package outage

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// A kubectlRun has how long it took, and how much of that passed before it had read its kubeconfig.
type kubectlRun struct {
	whole, starting time.Duration
	output          string
}

// A transcript notes when a program first prints.
type transcript struct {
	text  strings.Builder
	began time.Time
}

func (t *transcript) Write(p []byte) (int, error) {
	if t.began.IsZero() {
		t.began = time.Now()
	}
	return t.text.Write(p)
}

// kubectl has no cache of discovery, like that of an operator who was just woken.
func (s *site) kubectl(ctx context.Context, args ...string) (kubectlRun, error) {
	home, err := os.MkdirTemp(s.Dir, "home-")
	if err != nil {
		return kubectlRun{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// At this verbosity, its first line says that it has read the kubeconfig.
	cmd, output, start := exec.CommandContext(ctx, s.Tools.Kubectl, append(args, "-v=6")...), new(transcript), time.Now()
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"HOME=" + home, "KUBECONFIG=" + s.Kubeconfig}, output, output
	if err := cmd.Run(); err != nil {
		return kubectlRun{whole: time.Since(start)}, fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, output.text.String())
	}
	return kubectlRun{time.Since(start), output.began.Sub(start), output.text.String()}, nil
}
