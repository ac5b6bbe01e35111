//go:build extended

package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/netns"
)

const (
	// These exist only on the loopback of the test's own network.
	nodeAddress, virtualAddress = "192.0.2.11", "192.0.2.10"
	patience                    = time.Minute
)

// insideMark is set for the run that has namespaces of its own.
const insideMark = "SEAWALL_TEST_NODE"

// TestMain runs the tests again where they may be a node, and where no server outlives them.
func TestMain(m *testing.M) {
	if os.Getenv(insideMark) != "" {
		os.Exit(m.Run())
	}
	seawall, err := controlplane.SeawallBinary(context.Background())
	if err == nil {
		again := exec.Command("unshare", append([]string{"--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"}, os.Args...)...)
		again.Env, again.Stdout, again.Stderr = append(os.Environ(), insideMark+"=1", "SEAWALL_BIN="+seawall), os.Stdout, os.Stderr
		err = again.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// A node is the test's namespaces. Its /etc, /run and /var/lib are not the machine's.
type node struct {
	t        *testing.T
	loopback *netns.Loopback
	// home stands for an unpacked archive, and bin has the programs.
	home, bin string
}

func newNode(t *testing.T) node {
	root, err := controlplane.Checkout()
	check(t, err)
	loopback, err := netns.Raise() // it fails outside new namespaces
	check(t, err)
	n, changes, work := node{t, loopback, t.TempDir(), t.TempDir()}, t.TempDir(), t.TempDir()
	n.gain(nodeAddress)
	check(t, syscall.Mount("overlay", "/etc", "overlay", 0, fmt.Sprintf("lowerdir=/etc,upperdir=%s,workdir=%s", changes, work)))
	t.Cleanup(func() {
		check(t, errors.Join(syscall.Unmount("/etc", syscall.MNT_DETACH), os.Chmod(filepath.Join(work, "work"), 0o700)))
	})
	for _, dir := range []string{"/run", "/var/lib"} {
		check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, ""))
	}
	check(t, os.CopyFS(filepath.Join(n.home, "deploy"), os.DirFS(filepath.Join(root, "deploy"))))
	programs, err := filepath.Glob(filepath.Join(root, ".tools", "kubeadm", "*"))
	check(t, err)
	for _, program := range append(programs, filepath.Join(root, ".tools", "etcd")) {
		check(t, os.Symlink(program, filepath.Join(n.bin, filepath.Base(program))))
	}
	check(t, os.Symlink(os.Getenv("SEAWALL_BIN"), filepath.Join(n.bin, "seawall")))
	return n
}

func (n node) gain(address string) { check(n.t, n.loopback.Add(netip.MustParseAddr(address))) }

// try runs a line of shell. Everything here is root already, and there is no other user.
func (n node) try(line string) (string, error) {
	cmd := exec.CommandContext(n.t.Context(), "sh", "-ec", strings.NewReplacer("sudo -u seawall ", "", "sudo ", "").Replace(line))
	cmd.Dir = n.home
	cmd.Env = []string{"HOME=" + n.home, "PATH=" + n.bin + ":" + os.Getenv("PATH"), "KUBECONFIG=/etc/kubernetes/admin.conf", "NODE=" + nodeAddress, "IMAGE=seawall"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", line, err, output)
	}
	return string(output), err
}

func (n node) run(line string) string {
	n.t.Helper()
	output, err := n.try(line)
	check(n.t, err)
	return output
}

// await repeats a line until it succeeds, and its output has want.
func (n node) await(line, want string) {
	n.t.Helper()
	eventually(n.t, func() error {
		output, err := n.try(line)
		if err == nil && !strings.Contains(output, want) {
			return fmt.Errorf("%s prints\n%s\nwant %q in it", line, output, want)
		}
		return err
	})
}

// A staticPod is a manifest's one container, run as a plain process in the kubelet's stead.
type staticPod struct {
	corev1.Container
	log   string
	ended chan struct{}
	kill  func()
}

func (n node) startPod(name string) staticPod {
	n.t.Helper()
	manifest, err := os.ReadFile("/etc/kubernetes/manifests/" + name + ".yaml")
	check(n.t, err)
	var pod corev1.Pod
	check(n.t, yaml.UnmarshalStrict(manifest, &pod))
	container := pod.Spec.Containers[0]
	p := n.start(name, filepath.Join(n.bin, name), slices.Concat(container.Command[min(1, len(container.Command)):], container.Args))
	p.Container = container
	return p
}

func (n node) start(name, program string, args []string) staticPod {
	n.t.Helper()
	log, err := os.CreateTemp(n.home, name)
	check(n.t, err)
	defer log.Close()
	p := staticPod{log: log.Name(), ended: make(chan struct{})}
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	check(n.t, cmd.Start())
	go func() {
		defer close(p.ended)
		_ = cmd.Wait() // the log says why
	}()
	p.kill = func() {
		_ = cmd.Process.Kill() // it may have ended
		<-p.ended
	}
	n.t.Cleanup(func() {
		if p.kill(); n.t.Failed() {
			n.t.Logf("the log of %s ends:\n%s", name, p.logTail())
		}
	})
	return p
}

func (p staticPod) logTail() string {
	text, _ := os.ReadFile(p.log) // it was just written
	return string(text[max(0, len(text)-1500):])
}
