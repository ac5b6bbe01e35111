//go:build extended

package kubeadm

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"seawall.dev/seawall/test/machine"

	"k8s.io/client-go/rest"
)

// expectEtcdToHaveNoRoles checks the warning in docs/guides/running.md: even the certificate
// that is meant for health checks reads the cluster's objects.
func (n node) expectEtcdToHaveNoRoles() {
	n.T.Helper()
	const pki = "/etc/kubernetes/pki/etcd/"
	client, err := rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{
		CAFile: pki + "ca.crt", CertFile: pki + "healthcheck-client.crt", KeyFile: pki + "healthcheck-client.key",
	}})
	machine.Check(n.T, err)
	key := base64.StdEncoding.EncodeToString([]byte("/registry/configmaps/kube-system/kubeadm-config"))
	response, err := client.Post("https://127.0.0.1:2379/v3/kv/range", "application/json", strings.NewReader(fmt.Sprintf(`{"key": %q}`, key)))
	machine.Check(n.T, err)
	defer response.Body.Close()
	var found struct{ Count string }
	if machine.Check(n.T, json.NewDecoder(response.Body).Decode(&found)); found.Count != "1" {
		n.T.Errorf("etcd answered %s, with %q keys", response.Status, found.Count)
	}
}
