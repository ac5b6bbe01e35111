//go:build extended

// Package machine makes a test's own namespaces into a control-plane node for kubeadm.
package machine

import (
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
	"sigs.k8s.io/yaml"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/manual"
	"seawall.dev/seawall/test/netns"
)

const (
	// Address exists only on the loopback of the test's own network.
	Address = "192.0.2.11"
	// Patience is how long anything is waited for.
	Patience = 2 * time.Minute
)

// Check fails the test on an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually repeats try until it succeeds.
func Eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// A Node is the test's namespaces. Its /etc, /run, /var/lib and /var/log are not the machine's.
type Node struct {
	T        *testing.T
	loopback *netns.Loopback
	// Home stands for an unpacked archive, and Bin has the programs.
	Home, Bin string
}

// New needs new network and mount namespaces.
func New(t *testing.T) Node {
	root, err := controlplane.Checkout()
	Check(t, err)
	loopback, err := netns.Raise() // it fails outside new namespaces
	Check(t, err)
	n, changes, work := Node{t, loopback, t.TempDir(), t.TempDir()}, t.TempDir(), t.TempDir()
	n.Gain(Address)
	Check(t, syscall.Mount("overlay", "/etc", "overlay", 0, fmt.Sprintf("lowerdir=/etc,upperdir=%s,workdir=%s", changes, work)))
	t.Cleanup(func() {
		Check(t, errors.Join(syscall.Unmount("/etc", syscall.MNT_DETACH), os.Chmod(filepath.Join(work, "work"), 0o700)))
	})
	for _, dir := range []string{"/run", "/var/lib", "/var/log"} {
		Check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, ""))
	}
	Check(t, os.CopyFS(filepath.Join(n.Home, "deploy"), os.DirFS(filepath.Join(root, "deploy"))))
	programs, err := filepath.Glob(filepath.Join(root, ".tools", "kubeadm", "*"))
	Check(t, err)
	for _, program := range append(programs, filepath.Join(root, ".tools", "etcd")) {
		Check(t, os.Symlink(program, filepath.Join(n.Bin, filepath.Base(program))))
	}
	return n
}

// Gain gives it a further address.
func (n Node) Gain(address string) { Check(n.T, n.loopback.Add(netip.MustParseAddr(address))) }

// Try runs a line of shell. Everything here is root already.
func (n Node) Try(line string) (string, error) {
	cmd := exec.CommandContext(n.T.Context(), "sh", "-ec", strings.NewReplacer("sudo -u seawall ", "", "sudo ", "").Replace(line))
	cmd.Dir = n.Home
	cmd.Env = []string{"HOME=" + n.Home, "PATH=" + n.Bin + ":" + os.Getenv("PATH"), "KUBECONFIG=/etc/kubernetes/admin.conf", "NODE=" + Address, "IMAGE=seawall:test"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", line, err, output)
	}
	return string(output), err
}

// Run is Try, and must succeed.
func (n Node) Run(line string) string {
	n.T.Helper()
	output, err := n.Try(line)
	Check(n.T, err)
	return output
}

// Await repeats a line until it succeeds, and its output has want.
func (n Node) Await(line, want string) {
	n.T.Helper()
	Eventually(n.T, func() error {
		output, err := n.Try(line)
		if err == nil && !strings.Contains(output, want) {
			return fmt.Errorf("%s prints\n%s\nwant %q in it", line, output, want)
		}
		return err
	})
}

// Follow runs the commands of a page of the manual that have these prefixes.
func (n Node) Follow(page string, prefixes ...string) {
	n.T.Helper()
	for _, prefix := range prefixes {
		n.Run(manual.Command(n.T, page, prefix))
	}
}

const kubeadmConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
%s
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %s}
`

// Init has kubeadm set up a control plane, with further lines in its ClusterConfiguration. It starts etcd and the apiserver.
func (n Node) Init(settings string) (apiserver Process) {
	n.T.Helper()
	config := fmt.Appendf(nil, kubeadmConfig, strings.TrimSpace(n.Run("kubeadm version -o short")), settings, Address)
	Check(n.T, os.WriteFile(filepath.Join(n.Home, "stock.yaml"), config, 0o600))
	for _, phase := range []string{"certs all", "kubeconfig all", "etcd local", "control-plane all"} {
		n.Run("kubeadm init phase " + phase + " --config stock.yaml")
	}
	n.StartPod("etcd")
	apiserver = n.StartPod("kube-apiserver")
	n.Await("kubectl get --raw /readyz", "ok")
	n.Run("kubeadm init phase upload-config kubeadm --config stock.yaml")
	return apiserver
}

// A Process is a server. It has a container if it stands for a static pod.
type Process struct {
	corev1.Container
	Log   string
	Ended chan struct{}
	Kill  func()
}

// StartPod runs a static pod's one container as a plain process.
func (n Node) StartPod(name string) Process {
	n.T.Helper()
	manifest, err := os.ReadFile("/etc/kubernetes/manifests/" + name + ".yaml")
	Check(n.T, err)
	var pod corev1.Pod
	Check(n.T, yaml.UnmarshalStrict(manifest, &pod))
	container := pod.Spec.Containers[0]
	p := n.Start(name, filepath.Join(n.Bin, name), slices.Concat(container.Command[min(1, len(container.Command)):], container.Args))
	p.Container = container
	return p
}

// Start runs a server until the test ends.
func (n Node) Start(name, program string, args []string) Process {
	n.T.Helper()
	log, err := os.CreateTemp(n.Home, name)
	Check(n.T, err)
	defer log.Close()
	p := Process{Log: log.Name(), Ended: make(chan struct{})}
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	Check(n.T, cmd.Start())
	go func() {
		defer close(p.Ended)
		_ = cmd.Wait() // the log says why
	}()
	p.Kill = func() {
		_ = cmd.Process.Kill() // it may have ended
		<-p.Ended
	}
	n.T.Cleanup(func() {
		if p.Kill(); n.T.Failed() {
			n.T.Logf("the log of %s ends:\n%s", name, p.LogTail())
		}
	})
	return p
}

// LogTail returns the end of its output.
func (p Process) LogTail() string {
	text, _ := os.ReadFile(p.Log) // it was just written
	return string(text[max(0, len(text)-1500):])
}
