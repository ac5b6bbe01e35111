//go:build extended

package kubeadm

import (
	"path/filepath"
	"slices"
	"strings"

	"seawall.dev/seawall/test/machine"
)

const (
	peerCAFile = "/etc/kubernetes/pki/ca.crt"
	// The gate is on by default from 1.36.
	peerProxyConfig = `apiServer: {extraArgs: [{name: peer-ca-file, value: ` + peerCAFile + `}, ` +
		`{name: feature-gates, value: UnknownVersionInteroperabilityProxy=true}]}`
	// An apiserver that sends requests to its peers has this check.
	peerProxyCheck = "mixed-version-proxy-handler"
	atPeer         = "kubectl --server https://127.0.0.1:7443 --tls-server-name kubernetes get --raw "
)

// expectPatchToStopPeerRequests asks kubeadm for the mixed-version proxy, and returns the restarted apiserver.
func (n node) expectPatchToStopPeerRequests(apiserver, seawall machine.Process) machine.Process {
	n.T.Helper()
	n.Run("sed -i 's|^apiServer: {}$|" + peerProxyConfig + "|' node.yaml")
	n.Follow(page, rewriteManifest)
	apiserver.Kill()
	apiserver = n.StartPod("kube-apiserver")
	n.Await("kubectl get namespaces", "kube-system")
	const checks = "kubectl --server https://127.0.0.1:6443 --tls-server-name kubernetes get --raw '/readyz?verbose'"
	n.Await(checks, "peer-endpoint-reconciler")
	if strings.Contains(n.Run(checks), peerProxyCheck) {
		n.T.Error("the patched apiserver sends requests to its peers")
	}

	// This is why: one without the patch is refused.
	defer n.startPeer(apiserver).Kill()
	n.Await("grep bad-certificate "+seawall.Log, `"code":401`)
	return apiserver
}

// expectPeerRequestsToPassBeside takes an apiserver that has its own place.
func (n node) expectPeerRequestsToPassBeside(apiserver machine.Process) {
	n.T.Helper()
	n.Follow(page, `sed "s|SEAWALL_IMAGE|$IMAGE|" `)
	defer n.StartPod("seawall").Kill()
	n.Await("kubectl --server https://"+machine.Address+":8443 get namespaces", "kube-system")
	defer n.startPeer(apiserver).Kill()
	n.Await(atPeer+"'/readyz?verbose'", peerProxyCheck)
	n.Await(atPeer+"/apis/batch/v1/jobs", "JobList")
}

// startPeer runs an apiserver that lacks Jobs, as one of another release might. Its host's name is its identity.
func (n node) startPeer(apiserver machine.Process) machine.Process {
	return n.Start("peer", "unshare", slices.Concat(
		[]string{"--uts", "sh", "-ec", `hostname peer; exec "$@"`, "sh", filepath.Join(n.Bin, "kube-apiserver")}, apiserver.Command[1:],
		[]string{"--bind-address=127.0.0.1", "--secure-port=7443", "--endpoint-reconciler-type=none"},
		[]string{"--peer-ca-file=" + peerCAFile, "--runtime-config=batch/v1=false"}))
}
