package deploy

import (
	"bytes"
	"crypto/tls"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/manual"
	"seawall.dev/seawall/test/pki"
)

const staticPodFile = "deploy/kubeadm/seawall.yaml"

// newNode returns a kubeadm node on which docs/start/install.md has issued certificates.
func newNode(t *testing.T) host {
	t.Helper()
	node := newHost(t)
	for name, ca := range map[string]*pki.CA{"ca": cluster.ServingCA, "front-proxy-ca": cluster.FrontProxyCA} {
		writeFile(t, node.path("/etc/kubernetes/pki/"+name+".crt"), ca.CertPEM)
		writeFile(t, node.path("/etc/kubernetes/pki/"+name+".key"), ca.KeyPEM)
	}
	issue := manual.Command(t, installPage, "sudo deploy/kubeadm/issue-certs.sh")
	run(t, command(t, "sh", "-c", "NODE=127.0.0.1; "+node.relocate(strings.TrimPrefix(issue, "sudo "))))
	// The local apiserver's certificate lacks a name that kubeadm's have.
	kubeconfig, err := os.ReadFile(node.path("/etc/seawall/seawall.conf"))
	check(t, err)
	kubeconfig = bytes.Replace(kubeconfig, []byte("tls-server-name: kubernetes"), []byte("tls-server-name: localhost"), 1)
	kubeconfig = bytes.Replace(kubeconfig, []byte("https://127.0.0.1:6443"), []byte(cluster.Direct().URL), 1)
	writeFile(t, node.path("/etc/seawall/seawall.conf"), kubeconfig)
	writeFile(t, node.path("/etc/seawall/upstreams"), []byte(cluster.Direct().URL+"\n"))
	return node
}

func staticPod(t *testing.T) corev1.Pod {
	t.Helper()
	return only[corev1.Pod](t, shipped(t, staticPodFile), "Pod")
}

func TestStaticPodServesWithIssuedCertificates(t *testing.T) {
	t.Parallel()
	check(t, cluster.Apply(t.Context(), []byte(shipped(t, "deploy/rbac.yaml"))))
	node := newNode(t)
	seawall := node.serve(t, staticPod(t).Spec.Containers[0].Args)
	wantUser(t, seawall, newUser(t, "system:node:one", "system:nodes"), "system:node:one")
	token, user := newAccount(t)
	wantUser(t, seawall, token, user)

	for _, name := range []string{"10.96.0.1", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local", "api.example"} {
		conn, err := tls.Dial("tcp", seawall.Address(), &tls.Config{RootCAs: cluster.ServingCA.Pool(), ServerName: name})
		if err != nil {
			t.Errorf("a client of %s: %v", name, err)
			continue
		}
		conn.Close()
	}
}

func TestStaticPodNeedsNoControlPlane(t *testing.T) {
	t.Parallel()
	pod := staticPod(t)
	if !pod.Spec.HostNetwork || pod.Spec.ServiceAccountName != "" || len(pod.Spec.ImagePullSecrets) > 0 {
		t.Error("the pod needs a network plugin, a service account or a Secret")
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.HostPath == nil {
			t.Errorf("volume %s is not the node's own", volume.Name)
		}
	}
	node := newNode(t)
	writeFile(t, node.path("/etc/seawall/upstreams"), []byte(brokenServer(t)))
	// Only a seawall that runs can give this answer.
	waitForCode(t, node.serve(t, pod.Spec.Containers[0].Args), controlplane.Identity{}, "/version", http.StatusServiceUnavailable)
}

func TestStaticPodIsValid(t *testing.T) {
	t.Parallel()
	// The apiserver creates the pod's priority class a moment after it starts.
	eventually(t, func() error {
		_, err := output(command(t, cluster.Tools.Kubectl, "get", "priorityclass", staticPod(t).Spec.PriorityClassName))
		return err
	})
	run(t, command(t, cluster.Tools.Kubectl, "create", "--dry-run=server", "--validate=strict", "-f", staticPodFile))
}

// The pod's arguments are run above, so this proves the unit's too.
func TestUnitHasThePodsArguments(t *testing.T) {
	t.Parallel()
	unit := strings.ReplaceAll(shipped(t, "deploy/systemd/seawall.service"), "\\\n", " ")
	setting := func(prefix string) string {
		match := regexp.MustCompile(`(?m)^` + prefix + `(.*)$`).FindStringSubmatch(unit)
		if match == nil {
			t.Fatalf("the unit has no %s", prefix)
		}
		return match[1]
	}
	got := strings.Fields(os.Expand(setting("ExecStart=/usr/local/bin/seawall "), func(name string) string { return setting("Environment=" + name + "=") }))
	if want := staticPod(t).Spec.Containers[0].Args; !slices.Equal(got, want) {
		t.Errorf("the unit runs %q\nthe pod runs  %q", got, want)
	}
}

// Python checks as strictly from 3.13 on.
func TestIssuedCertificatePassesStrictChecks(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	run(t, command(t, "openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", node.path("/etc/seawall/ca.crt"), node.path("/etc/seawall/tls.crt")))
}

func TestIssueCertsLeavesOldFilesOnFailure(t *testing.T) {
	t.Parallel()
	node := newNode(t)
	certificate := node.path("/etc/seawall/tls.crt")
	before, err := os.ReadFile(certificate)
	check(t, err)
	// The serving certificate is issued before this key is missed.
	check(t, os.Remove(node.path("/etc/kubernetes/pki/front-proxy-ca.key")))
	for name, complaint := range map[string]string{"api.example": "DNS:NAME", "DNS:api.example": "front-proxy-ca.key"} {
		_, err := output(command(t, "deploy/kubeadm/issue-certs.sh", node.path("/etc/kubernetes/pki"), node.path("/etc/seawall"), name))
		if err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("with %s: %v, want an error about %s", name, err, complaint)
		}
	}
	after, err := os.ReadFile(certificate)
	check(t, err)
	if !bytes.Equal(before, after) {
		t.Error("a failed run replaced the serving certificate")
	}
}
