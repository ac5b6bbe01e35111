package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

type doctorFinding struct{ Check, Subject, Result, Detail, Remedy string }

type diagnosis struct{ Findings []doctorFinding }

func doctorArgs(s *controlplane.Seawall, flags ...string) string {
	return strings.Join(append([]string{
		"doctor", "--listen=" + s.Address(), "--metrics-listen=" + strings.TrimPrefix(s.MetricsURL, "http://"), "--data-dir=" + s.Files.DataDir,
		"--kubeconfig=" + s.Files.Kubeconfig, "--tls-cert-file=" + s.Files.ServingCert, "--tls-private-key-file=" + s.Files.ServingKey,
		"--client-ca-file=" + s.Files.ClientCA, "--proxy-client-cert-file=" + s.Files.ProxyCert, "--proxy-client-key-file=" + s.Files.ProxyKey,
	}, flags...), " ")
}

// diagnose also checks what holds for every run.
func diagnose(t *testing.T, s *controlplane.Seawall, flags ...string) (d diagnosis) {
	t.Helper()
	got := runToEnd(t, newCLI(s).command(t, doctorArgs(s, flags...)+" -o json"), "")
	if err := json.Unmarshal([]byte(got.stdout), &d); err != nil {
		t.Fatalf("%v: %+v", err, got)
	}
	status, checks, mirrors := 0, map[string]bool{}, strings.Contains(strings.Join(flags, " "), "--mirror=")
	for _, f := range d.Findings {
		if !mirrors || !strings.HasPrefix(f.Check, "mirror-") {
			checks[f.Check] = true
		}
		if f.Result == "failed" {
			status = 1
		}
		if f.Detail == "" || f.Remedy == "" && (f.Result == "failed" || f.Result == "warning") {
			t.Errorf("%+v lacks a detail or a remedy", f)
		}
	}
	if got.status != status || len(checks) != 15 {
		t.Errorf("status %d after %d checks, want %d after 15: %+v", got.status, len(checks), status, got)
	}
	if all := got.stdout + got.stderr; strings.Contains(all, sam.Token) || strings.Contains(all, "PRIVATE KEY") {
		t.Errorf("a secret is in %s", all)
	}
	return d
}

// want looks for phrase in a finding's subject, detail and remedy.
func (d diagnosis) want(t *testing.T, check, result, phrase string) {
	t.Helper()
	ofCheck := slices.DeleteFunc(slices.Clone(d.Findings), func(f doctorFinding) bool { return f.Check != check })
	if !slices.ContainsFunc(ofCheck, func(f doctorFinding) bool {
		return f.Result == result && strings.Contains(f.Subject+": "+f.Detail+" "+f.Remedy, phrase)
	}) {
		t.Errorf("no %s finding says %q: %+v", result, phrase, ofCheck)
	}
}

func (d diagnosis) wantAllOKBut(t *testing.T, checks ...string) {
	t.Helper()
	for _, f := range d.Findings {
		if f.Check == "uid-header" && f.Result == "warning" && !shared.Tools.CertificatesHaveUIDs() {
			continue
		}
		if f.Result != "ok" && !slices.Contains(checks, f.Check) {
			t.Errorf("%+v, want ok", f)
		}
	}
}

func kubeconfigAt(t *testing.T, at controlplane.Endpoint, id controlplane.Identity) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, at.WriteKubeconfig(path, id))
	return path
}

func asUser(t *testing.T, id controlplane.Identity) string {
	t.Helper()
	return "--user-kubeconfig=" + kubeconfigAt(t, shared.Direct(), id)
}

// newPatient is not started, and its certificate suits pods.
func newPatient(t *testing.T, cp *controlplane.ControlPlane) *controlplane.Seawall {
	t.Helper()
	check(t, cp.GrantOwners(t.Context()))
	s := newSeawall(t, cp, controlplane.SeawallOptions{})
	pair, err := cp.ServingCA.IssueServing("seawall", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local")
	check(t, err)
	leaf, ca := pair.TLS().Leaf, cp.ServingCA.TLS()
	leaf.IPAddresses = append(leaf.IPAddresses, net.IPv4(10, 96, 0, 1))
	der, err := x509.CreateCertificate(rand.Reader, leaf, ca.Leaf, leaf.PublicKey, ca.PrivateKey)
	check(t, err)
	pair.CertPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	check(t, pair.Write(s.Files.ServingCert, s.Files.ServingKey))
	return s
}

// startTamperer answers one path itself, and passes the rest, with any token, to
// the shared apiserver.
func startTamperer(t *testing.T, path string, answer http.HandlerFunc) controlplane.Endpoint {
	t.Helper()
	target, err := url.Parse(shared.Direct().URL)
	check(t, err)
	transport := &http.Transport{TLSClientConfig: tlsConfig(shared.Direct(), anonymous)}
	t.Cleanup(transport.CloseIdleConnections)
	routes := http.NewServeMux()
	routes.Handle("/", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport})
	routes.Handle(path, answer)
	pair, err := shared.ServingCA.IssueServing("tamperer")
	check(t, err)
	server := httptest.NewUnstartedServer(routes)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair.TLS()}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return controlplane.Endpoint{URL: server.URL, CAPEM: shared.ServingCA.CertPEM}
}

func unusedAddress(t *testing.T) string {
	t.Helper()
	address, err := controlplane.FreeAddress()
	check(t, err)
	return address
}

func TestDoctorWithAHealthySetUp(t *testing.T) {
	revokeMirror(t, shared)
	s := newPatient(t, shared)
	bob := newBob(t, shared, "dev")

	t.Run("before seawall starts", func(t *testing.T) {
		d := diagnose(t, s, "--share-node-reviews", asUser(t, withToken(bob, sam.Token)), asUser(t, shared.Admin))
		d.wantAllOKBut(t, "in-cluster-clients")
		for _, name := range []string{"seawall", "bob", "sam", "admin"} {
			d.want(t, "identity", "ok", fmt.Sprintf("%q both ways", name))
		}
		d.want(t, "in-cluster-clients", "warning", "no ready endpoint")
		if _, err := os.Stat(s.Files.DataDir); !os.IsNotExist(err) {
			t.Errorf("the data directory: %v, want %v", err, fs.ErrNotExist)
		}
	})

	t.Run("beside a running one, with its RBAC alone", func(t *testing.T) {
		d := diagnose(t, sharedSeawall)
		d.wantAllOKBut(t, "serving-certificate", "identity", "in-cluster-clients")
		d.want(t, "identity", "ok", `"seawall" both ways`)
		d.want(t, "identity", "skipped", "no kubeconfig holds a token")
		d.want(t, "serving-certificate", "warning", "kubernetes.default.svc")
		d.want(t, "serving-certificate", "skipped", "kubectl get service")
		d.want(t, "in-cluster-clients", "skipped", "kubectl get endpointslices")
	})

	t.Run("tokens only", func(t *testing.T) {
		d := diagnose(t, s, "--proxy-client-cert-file=", "--proxy-client-key-file=", asUser(t, withToken(bob, sam.Token)))
		d.want(t, "identity", "ok", `"sam" both ways`)
		d.want(t, "identity", "ok", "refused, as every certificate is")
		d.want(t, "identity", "warning", `"bob" is refused`)
		d.want(t, "front-proxy", "skipped", "only tokens")
	})

	t.Run("a credential plugin", func(t *testing.T) {
		const api = "client.authentication.k8s.io/v1"
		path := kubeconfigAt(t, shared.Direct(), anonymous)
		file, err := clientcmd.LoadFromFile(path)
		check(t, err)
		file.AuthInfos[file.CurrentContext].Exec = &clientcmdapi.ExecConfig{
			APIVersion: api, InteractiveMode: clientcmdapi.NeverExecInteractiveMode, Command: "/bin/echo",
			Args: []string{fmt.Sprintf(`{"apiVersion":%q,"kind":"ExecCredential","status":{"token":%q}}`, api, sam.Token)},
		}
		check(t, clientcmd.WriteToFile(*file, path))
		diagnose(t, s, "--user-kubeconfig="+path).want(t, "identity", "ok", `"sam" both ways`)
	})
}

func TestDoctorFindsBadFiles(t *testing.T) {
	t.Run("that do not load", func(t *testing.T) {
		s := newPatient(t, shared)
		check(t, os.Remove(s.Files.ProxyKey))
		d := diagnose(t, s, asUser(t, anonymous), asUser(t, withToken(anonymous, "not-a-token")), asUser(t, sam))
		d.want(t, "files", "failed", "--proxy-client-key-file")
		d.want(t, "files", "failed", "it has no certificate, token")
		d.want(t, "front-proxy", "skipped", "did not load")
		d.want(t, "identity", "skipped", "does not say who it is")
		d.want(t, "identity", "ok", `"sam" both ways`)
	})

	t.Run("a serving certificate that is expiring, foreign and nameless", func(t *testing.T) {
		s := newPatient(t, shared)
		old := pki.Subject{User: "seawall", NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(0, 0, 3)}
		check(t, issue(t, newCA(t), old).Cert.Write(s.Files.ServingCert, s.Files.ServingKey))
		d := diagnose(t, s, asUser(t, shared.Admin))
		d.want(t, "expiry", "warning", "--tls-cert-file")
		d.want(t, "serving-certificate", "warning", "lacks 10.96.0.1")
		d.want(t, "serving-certificate", "warning", "will refuse it")
	})

	for _, tt := range []struct {
		name           string
		ca             *pki.CA
		subject        pki.Subject
		expiry, phrase string
	}{
		{"expired", shared.FrontProxyCA, pki.Subject{User: controlplane.FrontProxyUser, NotAfter: time.Now().Add(-time.Minute)}, "failed", "has expired"},
		{"from another CA", shared.ClientCA, pki.Subject{User: controlplane.FrontProxyUser}, "ok", "does not trust"},
		{"with another name", shared.FrontProxyCA, pki.Subject{User: "stranger"}, "ok", `lacks "stranger"`},
	} {
		t.Run("a front-proxy certificate "+tt.name, func(t *testing.T) {
			s := newPatient(t, shared)
			check(t, issue(t, tt.ca, tt.subject).Cert.Write(s.Files.ProxyCert, s.Files.ProxyKey))
			d := diagnose(t, s)
			d.want(t, "expiry", tt.expiry, "--proxy-client-cert-file")
			d.want(t, "front-proxy", "failed", tt.phrase)
			d.want(t, "identity", "failed", tt.phrase)
		})
	}

	t.Run("client CAs that the apiserver lacks", func(t *testing.T) {
		s, foreign := newPatient(t, shared), newCA(t)
		check(t, pki.ReplaceFile(s.Files.ClientCA, slices.Concat(foreign.CertPEM, shared.FrontProxyCA.CertPEM)))
		d := diagnose(t, s, asUser(t, issue(t, foreign, pki.Subject{User: "outsider"})))
		d.want(t, "client-ca", "failed", "would admit")
		d.want(t, "separate-cas", "failed", "seawall's --client-ca-file")
		d.want(t, "identity", "failed", `through seawall it is "outsider"`)
		d.want(t, "identity", "failed", `"seawall" directly, but fails`)
	})
}

func TestDoctorFindsBadRBAC(t *testing.T) {
	s := newPatient(t, shared)
	d := diagnose(t, s, "--kubeconfig="+kubeconfigAt(t, shared.Direct(), newUser(t, shared, unique("unbound"))), asUser(t, sam))
	d.want(t, "rbac", "failed", "create tokenreviews")
	d.want(t, "rbac", "failed", "watch configmaps kube-system/extension-apiserver-authentication")
	d.want(t, "flow-schema", "warning", "token lookups, access reviews, latency probes have no FlowSchema")
	d.want(t, "front-proxy", "failed", "forbidden")
	d.want(t, "uid-header", "skipped", "forbidden")
	d.want(t, "identity", "failed", "TokenReview")
	d = diagnose(t, s, "--kubeconfig="+kubeconfigAt(t, shared.Direct(), shared.Admin))
	d.want(t, "rbac", "warning", "may do everything")
	d.want(t, "flow-schema", "ok", "apart")
}

func TestDoctorFindsBadUpstreams(t *testing.T) {
	s := newPatient(t, shared)

	t.Run("among good ones", func(t *testing.T) {
		closed := unusedAddress(t)
		unready := startTamperer(t, "/readyz", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
		d := diagnose(t, s, "--upstream=https://"+closed+","+sharedSeawall.URL+","+unready.URL, "--upstream-group=spare=dns+"+shared.Direct().URL)
		d.want(t, "upstream", "failed", closed+": connect: connection refused")
		d.want(t, "upstream", "failed", sharedSeawall.Address()+": it leads back to a seawall")
		d.want(t, "upstream", "failed", unready.Address()+": /readyz failed")
		d.want(t, "upstream", "ok", shared.Direct().Address())
		d.want(t, "share-node-reviews", "skipped", closed)
		d.want(t, "identity", "ok", `"seawall" both ways`)
	})

	t.Run("that refuses seawall", func(t *testing.T) {
		d := diagnose(t, s, "--kubeconfig="+kubeconfigAt(t, shared.Direct(), issue(t, newCA(t), pki.Subject{User: "seawall"})))
		d.want(t, "upstream", "failed", "credentials in --kubeconfig")
	})

	t.Run("that is not trusted", func(t *testing.T) {
		d := diagnose(t, s, "--kubeconfig="+kubeconfigAt(t, controlplane.Endpoint{URL: shared.Direct().URL, CAPEM: newCA(t).CertPEM}, sam))
		d.want(t, "upstream", "failed", "the apiservers' CA")
	})

	t.Run("that never answers", func(t *testing.T) {
		freeze(t)
		d := diagnose(t, s)
		d.want(t, "upstream", "failed", "no answer")
		for _, check := range []string{"rbac", "front-proxy", "separate-cas", "client-ca", "uid-header", "share-node-reviews", "identity", "in-cluster-clients"} {
			d.want(t, check, "skipped", "no upstream is ready")
		}
	})

	t.Run("whose error has a token and an escape", func(t *testing.T) {
		echo := startTamperer(t, "/apis/authentication.k8s.io/v1/selfsubjectreviews", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","code":400,"message":"\u001b[2J\n%s"}`, r.Header.Get("Authorization"))
		})
		got := runToEnd(t, newCLI(s).command(t, doctorArgs(s, "--kubeconfig="+kubeconfigAt(t, echo, sam))), "")
		if want := `\x1b[2J\nBearer [token]`; !strings.Contains(got.stdout, want) {
			t.Errorf("got %+v, want %s", got, want)
		}
	})
}

// The apiserver refuses to store a loopback endpoint, so this slice is made up.
func TestDoctorTellsEndpointsApart(t *testing.T) {
	seawall, apiserver, closed := sharedSeawall.Address(), shared.Direct().Address(), unusedAddress(t)
	var items []string
	for _, address := range []string{seawall, apiserver, closed} {
		host, port, _ := strings.Cut(address, ":")
		items = append(items, fmt.Sprintf(`{"addressType":"IPv4","endpoints":[{"addresses":[%q]}],"ports":[{"name":"https","port":%s}]}`, host, port))
	}
	front := startTamperer(t, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"kind":"EndpointSliceList","apiVersion":"discovery.k8s.io/v1","items":[%s]}`, strings.Join(items, ","))
	})
	d := diagnose(t, sharedSeawall, "--kubeconfig="+kubeconfigAt(t, front, sam))
	d.want(t, "in-cluster-clients", "ok", seawall)
	d.want(t, "in-cluster-clients", "warning", apiserver+": this endpoint of default/kubernetes is not a seawall")
	d.want(t, "in-cluster-clients", "skipped", closed)
}

func TestDoctorFindsBadAPIServerFlags(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cp := startControlPlane(t, controlplane.Options{
		Dir:                     dir,
		AuthorizationConfigFile: tempFile(t, fmt.Appendf(nil, authorizersWithWebhook, startDenyWebhook(t))),
		APIServerFlags:          []string{"--requestheader-uid-headers=", "--requestheader-client-ca-file=" + filepath.Join(dir, "client-ca.crt")},
	})
	s := newPatient(t, cp)
	check(t, issue(t, cp.ClientCA, pki.Subject{User: controlplane.FrontProxyUser}).Cert.Write(s.Files.ProxyCert, s.Files.ProxyKey))
	bob := asUser(t, issue(t, cp.ClientCA, pki.Subject{User: "bob", UID: "uid-of-bob"}))
	configMaps := cp.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	var published *corev1.ConfigMap
	eventually(t, func() (err error) {
		published, err = configMaps.Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{})
		return err
	})

	d := diagnose(t, s, "--share-node-reviews", bob)
	d.want(t, "separate-cas", "failed", "the apiservers' --client-ca-file")
	d.want(t, "uid-header", "warning", "--requestheader-uid-headers")
	d.want(t, "identity", "failed", "--requestheader-uid-headers")
	d.want(t, "share-node-reviews", "failed", "webhook")

	// As another apiserver would publish it. This one then drops the UID silently.
	published.Data["requestheader-uid-headers"], published.ResourceVersion = `["X-Remote-Uid"]`, ""
	_, err := configMaps.Update(t.Context(), published, metav1.UpdateOptions{})
	check(t, err)
	d = diagnose(t, s, bob)
	if cp.Tools.CertificatesHaveUIDs() {
		d.want(t, "identity", "failed", `UID: "uid-of-bob" directly, but "" through seawall`)
	}
	d.want(t, "share-node-reviews", "ok", "must stay off")
}
