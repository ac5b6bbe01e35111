//go:build extended

package node

import (
	"strings"
	"testing"

	"seawall.dev/seawall/test/machine"
)

const installPage = "docs/start/install.md"

// withMutatingPolicies turns on what is a beta in this release.
const withMutatingPolicies = `apiServer:
  extraArgs:
    - {name: feature-gates, value: MutatingAdmissionPolicy=true}
    - {name: runtime-config, value: admissionregistration.k8s.io/v1beta1=true}`

func TestUnderARealKubelet(t *testing.T) {
	n := newNode(t)
	defer func() {
		if t.Failed() {
			t.Log(n.describe())
		}
	}()
	n.startContainerd()
	apiserver := n.installStaticPod(n.Init(withMutatingPolicies))
	n.expectTheKubeletToUseTheStaticPod()

	n.Run("rm " + staticPods + "/seawall.yaml")
	n.Await("test -S /var/lib/seawall/admin.sock || echo gone", "gone")
	n.Follow(installPage, "sudo sed -i")
	apiserver.Kill()
	n.StartPod("kube-apiserver")
	n.Await("kubectl get --raw /readyz", "ok")
	n.StartPod("kube-controller-manager")
	n.StartPod("kube-scheduler")
	n.startServices()

	c := n.installChart()
	c.expectLabelledPodsToBeRouted()
	c.expectBlocksToOutliveEitherPod()
	c.expectNoFailureWhenAPodIsDeletedInAStorm()
	n.expectTheReleasedChartToUpgrade()
}

// installStaticPod follows the manual, and then starts a kubelet whose only way to the apiserver is that pod.
func (n node) installStaticPod(apiserver machine.Process) machine.Process {
	n.Follow(installPage, "kubectl apply", "kubectl -n kube-system get configmap", `sed "s|NODE_ADDRESS`,
		"sudo groupadd", "sudo useradd", "sudo install -d -m 750", "sudo install -d -m 700", "sudo deploy/kubeadm/issue-certs.sh", "echo https",
		"sudo cp -R", "sudo kubeadm init phase control-plane apiserver", `sed "s|SEAWALL_IMAGE`)
	apiserver.Kill()
	apiserver = n.StartPod("kube-apiserver")
	n.Await("kubectl --server https://127.0.0.1:6443 --tls-server-name kubernetes get --raw /readyz", "ok")
	if output, err := n.Try("kubectl --kubeconfig /etc/kubernetes/kubelet.conf auth whoami"); err == nil {
		n.T.Fatalf("the kubelet has a way around seawall:\n%s", output)
	}
	n.Run("mkdir " + staticPods + " && mv /etc/kubernetes/manifests/seawall.yaml " + staticPods)
	n.startKubelet()
	return apiserver
}

func (n node) expectTheKubeletToUseTheStaticPod() {
	const pod = "seawall-" + nodeName
	const seawall = "kubectl -n kube-system exec " + pod + " -- seawall "
	n.Await("kubectl wait --for=condition=Ready node/"+nodeName+" && kubectl -n kube-system wait --for=condition=Ready pod/"+pod, "pod/"+pod+" condition met")
	n.Await(seawall+"version", "seawall test ")
	for _, step := range [][2]string{{"top --once", "OBSERVING"}, {"mode enforce --reason a-test", "Seawall enforces"}, {"top --once -o json", "heartbeats"}} {
		n.Await(seawall+step[0], step[1])
	}
	n.Await("kubectl -n kube-system logs "+pod, "set the mode to enforce")
	n.T.Log("The kubelet's requests, as the static pod shows them:\n" + n.Run(seawall+"top --once | grep -e ^WORKLOAD -e ^system:nodes"))
	if restarts := n.Run("kubectl -n kube-system get pod " + pod + " -o jsonpath={..restartCount}"); strings.TrimSpace(restarts) != "0" {
		n.T.Errorf("the static pod has restarted %s times", restarts)
	}
}

func (n node) describe() string {
	output, _ := n.Try(`exec timeout 20 sh -c 'tail -n 8 /var/log/pods/*seawall*/*/*.log; kubectl get pods -A; kubectl get events -A --field-selector type=Warning'`)
	return output
}
