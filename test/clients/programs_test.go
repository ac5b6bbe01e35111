//go:build extended

package clients

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"seawall.dev/seawall/test/controlplane"
)

func tool(t *testing.T, path string) string {
	t.Helper()
	root, err := controlplane.Checkout()
	check(t, err)
	return filepath.Join(root, ".tools", path)
}

// The mount is private to the command.
const mountAccount = `mount -t tmpfs tmpfs /var/run && mkdir -p /var/run/secrets/kubernetes.io &&
	ln -s "$HOME" /var/run/secrets/kubernetes.io/serviceaccount && exec "$@"`

// inPod returns a command that has what deploy/through-seawall.yaml gives a container, and no kubeconfig.
func (s *site) inPod(t *testing.T, command ...string) *exec.Cmd {
	t.Helper()
	home := t.TempDir()
	for name, content := range map[string]string{"token": s.newToken(t, apps).Token, "ca.crt": string(s.at.CAPEM), "namespace": apps} {
		check(t, os.WriteFile(filepath.Join(home, name), []byte(content), 0o600))
	}
	host, port, err := net.SplitHostPort(s.at.Address())
	check(t, err)
	cmd := exec.CommandContext(t.Context(), "unshare", append([]string{"--map-root-user", "--mount", "sh", "-c", mountAccount, "sh"}, command...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port}
	return cmd
}

// A follower is a program that keeps track of all pods.
type follower struct {
	name       string
	outputFile string
	ended      chan struct{}
	// known returns a text with the name of each pod that it has seen.
	known func() (string, error)
}

func (s *site) startFollowers(t *testing.T) []*follower {
	t.Helper()
	script, err := os.Open("testdata/agent.mjs")
	check(t, err)
	defer script.Close()
	javascript := s.inPod(t, "node", "--input-type=module")
	javascript.Dir, javascript.Stdin = tool(t, "clients"), script // where its library is

	address, err := controlplane.FreeAddress()
	check(t, err)
	prometheus := start(t, "Prometheus", s.inPod(t, tool(t, "clients/bin/prometheus"),
		"--config.file=testdata/prometheus.yml", "--web.listen-address="+address, "--storage.tsdb.path="+t.TempDir()))
	prometheus.known = func() (string, error) {
		response, err := http.Get("http://" + address + "/api/v1/targets")
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		targets, err := io.ReadAll(response.Body)
		return string(targets), err
	}
	return []*follower{
		prometheus, start(t, "JavaScript", javascript),
		start(t, "Python", s.inPod(t, tool(t, "clients/bin/python3"), "testdata/agent.py")),
		start(t, "client-go of 2022", s.inPod(t, tool(t, "clients/bin/go2022"))),
	}
}

func start(t *testing.T, name string, cmd *exec.Cmd) *follower {
	t.Helper()
	output, err := os.CreateTemp(t.TempDir(), "")
	check(t, err)
	defer output.Close()
	f := &follower{name: name, outputFile: output.Name(), ended: make(chan struct{})}
	f.known = f.output
	cmd.Stdout, cmd.Stderr = output, output
	check(t, cmd.Start())
	go func() {
		defer close(f.ended)
		_ = cmd.Wait() // any end but the test's is a failure
	}()
	t.Cleanup(func() { <-f.ended })
	return f
}

func (f *follower) output() (string, error) {
	text, err := os.ReadFile(f.outputFile)
	return string(text), err
}

func (f *follower) expect(t *testing.T, pod string) {
	t.Helper()
	eventually(t, func() error {
		known, err := f.known()
		output, _ := f.output() // it is only shown
		select {
		case <-f.ended:
			t.Errorf("%s has ended:\n%s", f.name, output[max(0, len(output)-1500):])
		default:
			if !strings.Contains(known, pod) {
				return errors.Join(err, fmt.Errorf("%s has not seen %s:\n%s", f.name, pod, output[max(0, len(output)-1500):]))
			}
		}
		return nil
	})
}
