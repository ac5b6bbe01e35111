package e2e

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

// breakFile returns once seawall has tried to load garbage from the flag's path.
func breakFile(t *testing.T, s *controlplane.Seawall, flag, path string) {
	t.Helper()
	waitForMetric(t, s, "seawall_config_reload_failing", nil, 0)
	check(t, pki.ReplaceFile(path, []byte("{ not what it should be")))
	waitForMetric(t, s, "seawall_config_reload_failing", labels{"file": flag}, 1)
}

func TestServingCertificateReloads(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	namespace := newNamespace(t, shared)
	watch := connect(t, s.Endpoint, shared.Admin).watch(t, configMapsPath(namespace)+"?watch=true")
	servesRenewed := func() error {
		dialer := tls.Dialer{Config: tlsConfig(s.Endpoint, anonymous)}
		conn, err := dialer.DialContext(patientContext(t), "tcp", strings.TrimPrefix(s.URL, "https://"))
		check(t, err)
		defer conn.Close()
		if name := conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName; name != "renewed" {
			return fmt.Errorf("seawall serves the certificate %q", name)
		}
		return nil
	}

	renewed, err := shared.ServingCA.IssueServing("renewed")
	check(t, err)
	check(t, renewed.Write(s.Files.ServingCert, s.Files.ServingKey))
	eventually(t, servesRenewed)

	breakFile(t, s, "tls-cert-file", s.Files.ServingKey)
	check(t, servesRenewed())
	createConfigMap(t, shared, namespace, "after", "")
	watch.expectAdded(t, "after")
}

func TestClientCAReloads(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	nextCA := newCA(t)
	newcomerID := issue(t, nextCA, pki.Subject{User: "newcomer"})
	// HTTP/1.1 keeps its connection through a 401.
	veteran, newcomer := connectOver(t, http1, s.Endpoint, newUser(t, shared, "veteran")), connectOver(t, http1, s.Endpoint, newcomerID)
	newcomer.expect(t, http.StatusUnauthorized, whoAmI)

	check(t, pki.ReplaceFile(s.Files.ClientCA, slices.Concat(shared.ClientCA.CertPEM, nextCA.CertPEM)))
	newcomer.waitFor(t, http.StatusCreated, whoAmI)
	veteran.expect(t, http.StatusCreated, whoAmI)

	check(t, pki.ReplaceFile(s.Files.ClientCA, nextCA.CertPEM))
	veteran.waitFor(t, http.StatusUnauthorized, whoAmI)
	if dials := veteran.dials.Load(); dials != 1 {
		t.Errorf("the old CA's user was refused on connection %d, want its first", dials)
	}

	breakFile(t, s, "client-ca-file", s.Files.ClientCA)
	connect(t, s.Endpoint, newcomerID).expect(t, http.StatusCreated, whoAmI)
	veteran.expect(t, http.StatusUnauthorized, whoAmI)
}

func TestFrontProxyCertificateReloads(t *testing.T) {
	t.Parallel()
	s := newSeawall(t, shared, controlplane.SeawallOptions{})
	check(t, issue(t, newCA(t), pki.Subject{User: controlplane.FrontProxyUser}).Cert.Write(s.Files.ProxyCert, s.Files.ProxyKey))
	start(t, s)
	alice := newUser(t, shared, "alice")
	proxied := connect(t, s.Endpoint, alice)
	proxied.expect(t, http.StatusServiceUnavailable, whoAmI)

	trusted, err := shared.IssueFrontProxy()
	check(t, err)
	check(t, trusted.Write(s.Files.ProxyCert, s.Files.ProxyKey))
	proxied.waitFor(t, http.StatusCreated, whoAmI)

	breakFile(t, s, "proxy-client-cert-file", s.Files.ProxyCert)
	for _, w := range everyWay {
		w.expectSameUser(t, shared.Direct(), s.Endpoint, alice, nil, "alice")
	}
}

func TestKubeconfigReloads(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	workload := newAccount(t, shared)
	// Only a token that seawall has yet to look up needs seawall's own identity.
	newTokenGets := func(code int) func() error {
		return func() error { return connect(t, s.Endpoint, workload.newToken(t)).do(t, whoAmI).is(code) }
	}
	check(t, newTokenGets(http.StatusCreated)())

	check(t, newUser(t, shared, "powerless").Cert.Write(s.Files.IdentityCert, s.Files.IdentityKey))
	eventually(t, newTokenGets(http.StatusTooManyRequests))

	check(t, shared.Direct().WriteKubeconfig(s.Files.Kubeconfig, newUser(t, shared, controlplane.SeawallUser)))
	eventually(t, newTokenGets(http.StatusCreated))

	breakFile(t, s, "kubeconfig", s.Files.Kubeconfig)
	check(t, newTokenGets(http.StatusCreated)())
}
