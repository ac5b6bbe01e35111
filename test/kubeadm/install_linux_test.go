//go:build extended

// Package kubeadm follows docs/start/install.md on a node that the real kubeadm has set up.
package kubeadm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/test/machine"

	corev1 "k8s.io/api/core/v1"

	"seawall.dev/seawall/test/manual"
)

const (
	page = "docs/start/install.md"

	doctor          = "sudo -u seawall seawall doctor"
	rewriteManifest = "sudo kubeadm init phase control-plane apiserver --config node.yaml"
)

func TestSeawallTakesTheApiserversPlaceAndGivesItBack(t *testing.T) {
	n := node{machine.New(t)}
	machine.Check(t, os.Symlink(os.Getenv("SEAWALL_BIN"), filepath.Join(n.Bin, "seawall")))
	apiserver := n.Init("")
	n.expectEtcdToHaveNoRoles()

	n.Follow(page, "kubectl apply", "kubectl -n kube-system get configmap", `sed "s|NODE_ADDRESS`, "sudo kubeadm kubeconfig user", "sudo deploy/kubeadm/issue-certs.sh", "echo https")
	asRoot := manual.Command(t, page, doctor) + " --user-kubeconfig /etc/kubernetes/admin.conf"
	n.Await(asRoot, "is not a seawall, so pods bypass it")

	n.Follow(page, "sudo cp -R", rewriteManifest)
	apiserver.Kill()
	apiserver = n.StartPod("kube-apiserver")
	// With seawall down, the kubelet must find the apiserver well, and so must break-glass.
	for _, probe := range []*corev1.Probe{apiserver.StartupProbe, apiserver.LivenessProbe, apiserver.ReadinessProbe} {
		n.Await(fmt.Sprintf("kubectl --server https://%s:6443 --tls-server-name kubernetes get --raw %s", probe.HTTPGet.Host, probe.HTTPGet.Path), "ok")
	}
	n.Await(manual.Command(t, page, "kubectl --kubeconfig break-glass.conf"), "kube-system")
	if output, err := n.Try("kubectl get namespaces"); err == nil {
		t.Fatalf("the node's address still leads to the apiserver:\n%s", output)
	}

	n.Follow(page, `sed "s|SEAWALL_IMAGE`)
	seawall := n.StartPod("seawall")
	n.Await(asRoot, machine.Address+":6443): this endpoint of default/kubernetes is a seawall")
	if findings := n.Run(asRoot); strings.Contains(findings, "pods bypass it") {
		t.Error(findings)
	}
	n.Await("kubectl --kubeconfig break-glass.conf get namespaces && seawall top --once", "break-glass")
	for _, component := range []string{"kube-controller-manager", "kube-scheduler"} {
		n.StartPod(component)
		n.Await("seawall top --once -o json", "system:"+component)
	}
	n.Await("kubectl --kubeconfig /etc/kubernetes/kubelet.conf auth whoami && seawall top --once -o json", "system:nodes")

	apiserver = n.expectPatchToStopPeerRequests(apiserver, seawall)

	// Seawall can also listen on a virtual address that another node holds at present.
	seawall.Kill()
	machine.Check(t, os.WriteFile("/proc/sys/net/ipv4/ip_nonlocal_bind", []byte("1"), 0o600))
	n.Run("sed -i 's|:6443$|&," + virtualAddress + ":6443|' /etc/kubernetes/manifests/seawall.yaml")
	seawall = n.StartPod("seawall")
	n.Await("kubectl get namespaces", "kube-system")
	n.Gain(virtualAddress)
	n.Await("kubectl --server https://"+virtualAddress+":6443 --tls-server-name kubernetes get namespaces", "kube-system")

	// An apiserver without the patch, as after an upgrade that forgets it, cannot slip past seawall.
	n.Follow(page, "sudo sed -i")
	apiserver.Kill()
	select {
	case <-n.StartPod("kube-apiserver").Ended:
	case <-time.After(machine.Patience):
		t.Fatal("an apiserver without the patch runs beside seawall")
	}
	seawall.Kill()
	apiserver = n.StartPod("kube-apiserver")
	n.Await("kubectl get namespaces", "kube-system")
	n.expectPeerRequestsToPassBeside(apiserver)
	n.Follow(page, "kubectl delete -f deploy/rbac.yaml")
}
