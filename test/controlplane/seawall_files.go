package controlplane

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"seawall.dev/seawall/test/pki"
)

// SeawallUser is seawall's own identity. It has only what deploy/rbac.yaml grants,
// until [ControlPlane.GrantMirror].
const SeawallUser = "seawall"

// SeawallFiles are the paths that one seawall reads. It shares none of them, so
// a test may rotate any with [pki.KeyPair.Write] or [pki.ReplaceFile].
type SeawallFiles struct {
	ServingCert, ServingKey string
	ProxyCert, ProxyKey     string
	ClientCA                string
	DataDir, AdminSocket    string

	// Kubeconfig refers to the next three by path.
	Kubeconfig                string
	IdentityCert, IdentityKey string
	UpstreamCA                string
}

func (cp *ControlPlane) writeSeawallFiles(dir, upstream string) (SeawallFiles, error) {
	files := SeawallFiles{
		ServingCert:  filepath.Join(dir, "serving.crt"),
		ServingKey:   filepath.Join(dir, "serving.key"),
		ProxyCert:    filepath.Join(dir, "front-proxy-client.crt"),
		ProxyKey:     filepath.Join(dir, "front-proxy-client.key"),
		ClientCA:     filepath.Join(dir, "client-ca.crt"),
		DataDir:      filepath.Join(dir, "data"),
		AdminSocket:  filepath.Join(dir, "data", "admin.sock"),
		Kubeconfig:   filepath.Join(dir, "kubeconfig"),
		IdentityCert: filepath.Join(dir, "identity.crt"),
		IdentityKey:  filepath.Join(dir, "identity.key"),
		UpstreamCA:   filepath.Join(dir, "upstream-ca.crt"),
	}
	serving, servingErr := cp.ServingCA.IssueServing("seawall")
	proxy, proxyErr := cp.IssueFrontProxy()
	identity, identityErr := cp.ClientCA.IssueClient(pki.Subject{User: SeawallUser})
	if err := errors.Join(servingErr, proxyErr, identityErr); err != nil {
		return SeawallFiles{}, err
	}
	return files, errors.Join(
		serving.Write(files.ServingCert, files.ServingKey),
		proxy.Write(files.ProxyCert, files.ProxyKey),
		identity.Write(files.IdentityCert, files.IdentityKey),
		pki.ReplaceFile(files.ClientCA, cp.ClientCA.CertPEM),
		pki.ReplaceFile(files.UpstreamCA, cp.ServingCA.CertPEM),
		writeKubeconfig(files.Kubeconfig,
			&clientcmdapi.Cluster{Server: upstream, CertificateAuthority: files.UpstreamCA},
			&clientcmdapi.AuthInfo{ClientCertificate: files.IdentityCert, ClientKey: files.IdentityKey}),
	)
}

// grantSeawallAccess applies the RBAC that ships, which proves it sufficient.
func (cp *ControlPlane) grantSeawallAccess(ctx context.Context) error {
	return cp.applyShipped(ctx, "rbac.yaml",
		authorizationv1.ResourceAttributes{Verb: "create", Group: "authentication.k8s.io", Resource: "tokenreviews"},
		authorizationv1.ResourceAttributes{Verb: "get", Resource: "configmaps", Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"})
}

// GrantMirror lets seawall copy what deploy/rbac-mirror.yaml names.
func (cp *ControlPlane) GrantMirror(ctx context.Context) error {
	return cp.applyShipped(ctx, "rbac-mirror.yaml", authorizationv1.ResourceAttributes{Verb: "watch", Resource: "pods"})
}

// GrantOwners lets seawall name a storm's owner, and write Events.
func (cp *ControlPlane) GrantOwners(ctx context.Context) error {
	return cp.applyShipped(ctx, "rbac-owners.yaml", authorizationv1.ResourceAttributes{Verb: "create", Resource: "events"})
}

// applyShipped takes one permission from each of the manifest's bindings, to wait for.
func (cp *ControlPlane) applyShipped(ctx context.Context, name string, granted ...authorizationv1.ResourceAttributes) error {
	root, err := Checkout()
	if err != nil {
		return err
	}
	manifest, err := os.ReadFile(filepath.Join(root, "deploy", name))
	if err != nil {
		return err
	}
	if err := cp.Apply(ctx, manifest); err != nil {
		return err
	}
	for _, access := range granted {
		if err := cp.WaitForAccess(ctx, SeawallUser, access); err != nil {
			return err
		}
	}
	return nil
}

// ShippedMemoryLimit returns that of the static pod, in bytes.
func ShippedMemoryLimit() (int64, error) {
	root, err := Checkout()
	if err != nil {
		return 0, err
	}
	manifest, err := os.ReadFile(filepath.Join(root, "deploy", "kubeadm", "seawall.yaml"))
	if err != nil {
		return 0, err
	}
	var pod corev1.Pod
	if err := yaml.Unmarshal(manifest, &pod); err != nil {
		return 0, err
	}
	return pod.Spec.Containers[0].Resources.Limits.Memory().Value(), nil
}
