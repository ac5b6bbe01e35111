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

	corev1 "k8s.io/api/core/v1"

	"seawall.dev/seawall/test/manual"
)

const (
	page = "docs/start/install.md"

	stockConfig = `apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %s}
`
	doctor          = "sudo -u seawall seawall doctor"
	rewriteManifest = "sudo kubeadm init phase control-plane apiserver --config node.yaml"
)

func TestSeawallTakesTheApiserversPlaceAndGivesItBack(t *testing.T) {
	n := newNode(t)
	follow := func(prefixes ...string) {
		t.Helper()
		for _, prefix := range prefixes {
			n.run(manual.Command(t, page, prefix))
		}
	}
	config := fmt.Appendf(nil, stockConfig, strings.TrimSpace(n.run("kubeadm version -o short")), nodeAddress)
	check(t, os.WriteFile(filepath.Join(n.home, "stock.yaml"), config, 0o600))
	for _, phase := range []string{"certs all", "kubeconfig all", "etcd local", "control-plane all"} {
		n.run("kubeadm init phase " + phase + " --config stock.yaml")
	}
	n.startPod("etcd")
	apiserver := n.startPod("kube-apiserver")
	n.await("kubectl get --raw /readyz", "ok")
	n.run("kubeadm init phase upload-config kubeadm --config stock.yaml")
	n.expectEtcdToHaveNoRoles()

	follow("kubectl apply", "kubectl -n kube-system get configmap", `sed "s|NODE_ADDRESS`, "sudo kubeadm kubeconfig user", "sudo deploy/kubeadm/issue-certs.sh", "echo https")
	asRoot := manual.Command(t, page, doctor) + " --user-kubeconfig /etc/kubernetes/admin.conf"
	n.await(asRoot, "is not a seawall, so pods bypass it")

	follow("sudo cp -R", rewriteManifest)
	apiserver.kill()
	apiserver = n.startPod("kube-apiserver")
	// With seawall down, the kubelet must find the apiserver well, and so must break-glass.
	for _, probe := range []*corev1.Probe{apiserver.StartupProbe, apiserver.LivenessProbe, apiserver.ReadinessProbe} {
		n.await(fmt.Sprintf("kubectl --server https://%s:6443 --tls-server-name kubernetes get --raw %s", probe.HTTPGet.Host, probe.HTTPGet.Path), "ok")
	}
	n.await(manual.Command(t, page, "kubectl --kubeconfig break-glass.conf"), "kube-system")
	if output, err := n.try("kubectl get namespaces"); err == nil {
		t.Fatalf("the node's address still leads to the apiserver:\n%s", output)
	}

	follow(`sed "s|SEAWALL_IMAGE`)
	seawall := n.startPod("seawall")
	n.await(asRoot, nodeAddress+":6443): this endpoint of default/kubernetes is a seawall")
	if findings := n.run(asRoot); strings.Contains(findings, "pods bypass it") {
		t.Error(findings)
	}
	n.await("kubectl --kubeconfig break-glass.conf get namespaces && seawall top --once", "break-glass")
	for _, component := range []string{"kube-controller-manager", "kube-scheduler"} {
		n.startPod(component)
		n.await("seawall top --once -o json", "system:"+component)
	}
	n.await("kubectl --kubeconfig /etc/kubernetes/kubelet.conf auth whoami && seawall top --once -o json", "system:nodes")

	apiserver = n.expectPatchToStopPeerRequests(apiserver, seawall)

	// Seawall can also listen on a virtual address that another node holds at present.
	seawall.kill()
	check(t, os.WriteFile("/proc/sys/net/ipv4/ip_nonlocal_bind", []byte("1"), 0o600))
	n.run("sed -i 's|:6443$|&," + virtualAddress + ":6443|' /etc/kubernetes/manifests/seawall.yaml")
	seawall = n.startPod("seawall")
	n.await("kubectl get namespaces", "kube-system")
	n.gain(virtualAddress)
	n.await("kubectl --server https://"+virtualAddress+":6443 --tls-server-name kubernetes get namespaces", "kube-system")

	// An apiserver without the patch, as after an upgrade that forgets it, cannot slip past seawall.
	follow("sudo sed -i")
	apiserver.kill()
	select {
	case <-n.startPod("kube-apiserver").ended:
	case <-time.After(patience):
		t.Fatal("an apiserver without the patch runs beside seawall")
	}
	seawall.kill()
	apiserver = n.startPod("kube-apiserver")
	n.await("kubectl get namespaces", "kube-system")
	n.expectPeerRequestsToPassBeside(apiserver)
	follow("kubectl delete")
}
