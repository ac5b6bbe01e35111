//go:build extended

package node

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/machine"
)

const (
	nodeName = "node-1"
	// staticPods has only seawall's. The control plane runs as plain processes, for lack of images.
	staticPods = "/etc/kubernetes/static-pods"
)

var check = machine.Check

type node struct {
	machine.Node
	checkout string
}

func newNode(t *testing.T) node {
	checkout, err := controlplane.Checkout()
	check(t, err)
	unpacked := filepath.Join(checkout, ".tools", "containerd")
	t.Setenv("PATH", fmt.Sprintf("%[1]s/usr/bin:%[1]s/usr/sbin:%s:/usr/sbin:%s", unpacked, os.Getenv("PATH"), filepath.Dir(unpacked)))
	libraries, err := filepath.Glob(unpacked + "/usr/lib/*-linux-gnu")
	check(t, err)
	t.Setenv("LD_LIBRARY_PATH", strings.Join(libraries, ":"))
	n := node{machine.New(t), checkout} // it fails outside new namespaces
	check(t, syscall.Sethostname([]byte(nodeName)))
	n.confine()
	return n
}

// confine keeps the kubelet from changing what the whole machine shares.
func (n node) confine() {
	for dir := range strings.FieldsSeq(os.Getenv(cgroupsVariable)) {
		hierarchy, _, _ := strings.Cut(strings.TrimPrefix(dir, cgroupMounts+"/"), "/")
		n.Run(fmt.Sprintf("mkdir /run/cgroup && mount --bind %s /run/cgroup && umount %[2]s && mount --move /run/cgroup %[2]s && rmdir /run/cgroup", dir, filepath.Join(cgroupMounts, hierarchy)))
	}
	// It sets these kernel parameters unless it reads the values that it wants.
	for parameter, value := range map[string]int{
		"vm/overcommit_memory": 1, "vm/panic_on_oom": 0, "kernel/panic": 10, "kernel/panic_on_oops": 1,
		"kernel/keys/root_maxkeys": 1_000_000, "kernel/keys/root_maxbytes": 25_000_000,
	} {
		n.Run(fmt.Sprintf(`file=$(mktemp -p /run) && echo %d >$file && if [ -e %[2]s ]; then mount --bind $file %[2]s; fi`, value, "/proc/sys/"+parameter))
	}
	// The namespace is already cut off from the machine's mounts, so this shares them only within it.
	n.Run("mount -t sysfs sysfs /mnt && mount --bind /mnt/class/net /sys/class/net && umount /mnt && mount --make-rshared /")
}

func (n node) write(path, content string) {
	n.T.Helper()
	check(n.T, os.MkdirAll(filepath.Dir(path), 0o755))
	check(n.T, os.WriteFile(path, []byte(content), 0o644))
}

func (n node) apply(manifest string) {
	n.T.Helper()
	n.write("/run/manifest.yaml", manifest)
	n.Run("kubectl apply -f /run/manifest.yaml")
}

const containerdConfig = `version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "agent:test"
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "%s/.tools/containerd/usr/lib/cni"
`

const podNetwork = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}`

// startContainerd gives it seawall's image, and the agent's, which is also the sandbox's.
func (n node) startContainerd() {
	n.write("/etc/containerd/config.toml", fmt.Sprintf(containerdConfig, n.checkout))
	n.write("/etc/cni/net.d/10-pods.conflist", podNetwork)
	n.Start("containerd", "containerd", nil)
	build := exec.CommandContext(n.T.Context(), "sh", "-ec", `CGO_ENABLED=0 go -C test build -trimpath -o "$0/agent" ./node/agent
		go -C image run . -version test -out "$0" "$0/agent"`, n.Home)
	build.Dir = n.checkout
	if output, err := build.CombinedOutput(); err != nil {
		n.T.Fatalf("%v\n%s", err, output)
	}
	for _, archive := range []string{"agent-test-image.tar", filepath.Join(n.checkout, "dist/image/seawall-test-image.tar")} {
		n.Await("ctr -n k8s.io images import "+archive, "done")
	}
}

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: ` + staticPods + `
volumePluginDir: /var/lib/kubelet/volume-plugins
authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
clusterDomain: cluster.local
clusterDNS: [` + machine.Address + `]
resolvConf: ""
failSwapOn: false
evictionHard: {memory.available: 1Mi}
`

func (n node) startKubelet() {
	n.write("/etc/kubernetes/kubelet.yaml", kubeletConfig)
	n.Start("kubelet", filepath.Join(n.Bin, "kubelet"), []string{
		"--config=/etc/kubernetes/kubelet.yaml", "--kubeconfig=/etc/kubernetes/kubelet.conf", "--node-ip=" + machine.Address,
	})
}

const corefile = `cluster.local {
  bind ` + machine.Address + `
  kubernetes cluster.local {
    kubeconfig /etc/kubernetes/super-admin.conf
    ttl 30
  }
  cache 30
}`

// startServices runs kube-proxy, and CoreDNS with kubeadm's lifetimes.
func (n node) startServices() {
	n.Start("kube-proxy", filepath.Join(n.Bin, "kube-proxy"), []string{
		"--kubeconfig=/etc/kubernetes/super-admin.conf", "--proxy-mode=nftables", "--oom-score-adj=0",
		"--conntrack-max-per-core=0", // the table's size is the machine's
	})
	n.write("/etc/Corefile", corefile)
	n.Start("coredns", "coredns", []string{"-conf", "/etc/Corefile"})
}
