package deploy

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

// A host is a directory that stands for the root of a node or a container.
type host struct{ root string }

func newHost(t *testing.T) host {
	t.Helper()
	root, err := os.MkdirTemp(cluster.Dir, "") //nolint:usetesting // t.TempDir's long names leave no room for the admin socket's
	check(t, err)
	return host{root}
}

func (h host) path(path string) string { return filepath.Join(h.root, path) }

// relocate moves the absolute paths in text under the root.
func (h host) relocate(text string) string {
	var pairs []string
	for _, dir := range []string{"/etc/seawall", "/etc/kubernetes", "/var/lib/seawall", "/var/log/seawall", "/var/run/secrets"} {
		pairs = append(pairs, dir, h.path(dir))
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// serve starts seawall with a manifest's arguments, but on loopback.
func (h host) serve(t *testing.T, manifestArgs []string) controlplane.Endpoint {
	t.Helper()
	var args []string
	var endpoint controlplane.Endpoint
	for _, arg := range manifestArgs {
		if flag, _, _ := strings.Cut(arg, "="); strings.HasSuffix(flag, "-listen") {
			address := freeAddress(t)
			arg = flag + "=" + address
			if flag == "--listen" {
				endpoint = controlplane.Endpoint{URL: "https://" + address, CAPEM: cluster.ServingCA.CertPEM}
			}
		}
		args = append(args, h.relocate(arg))
	}
	if endpoint.URL == "" {
		t.Fatalf("no --listen in %q", manifestArgs)
	}
	var log strings.Builder
	cmd := command(t, seawallBinary(t), args...)
	cmd.Stderr = &log
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the test's context has killed it
		if t.Failed() {
			t.Log(log.String())
		}
	})
	return endpoint
}

func seawallBinary(t *testing.T) string {
	t.Helper()
	program, err := controlplane.SeawallBinary(t.Context())
	check(t, err)
	return program
}

func freeAddress(t *testing.T) string {
	t.Helper()
	address, err := controlplane.FreeAddress()
	check(t, err)
	return address
}

// brokenServer returns the URL of a server that nobody trusts. It stands for an
// apiserver or an etcd that is down.
func brokenServer(t *testing.T) string {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL
}

// newUser returns a certificate from the CA that stands for kubeadm's.
func newUser(t *testing.T, name string, groups ...string) controlplane.Identity {
	t.Helper()
	cert, err := cluster.ServingCA.IssueClient(pki.Subject{User: name, Groups: groups})
	check(t, err)
	return controlplane.Identity{Cert: cert}
}

// wantUser waits until the apiserver knows id, sent through endpoint, as user.
func wantUser(t *testing.T, endpoint controlplane.Endpoint, id controlplane.Identity, user string) {
	t.Helper()
	client, err := endpoint.Clientset(id)
	check(t, err)
	eventually(t, func() error {
		review, err := client.AuthenticationV1().SelfSubjectReviews().Create(t.Context(), &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		if err == nil && review.Status.UserInfo.Username != user {
			return fmt.Errorf("the apiserver saw %q, want %q", review.Status.UserInfo.Username, user)
		}
		return err
	})
}

// newAccount returns a token and the name of a service account in a new namespace.
func newAccount(t *testing.T) (token controlplane.Identity, user string) {
	t.Helper()
	namespace := newNamespace(t)
	token, err := cluster.ServiceAccountToken(t.Context(), namespace, "default")
	check(t, err)
	return token, "system:serviceaccount:" + namespace + ":default"
}

func newNamespace(t *testing.T) string {
	t.Helper()
	name := "test-" + rand.String(8)
	check(t, cluster.CreateNamespace(t.Context(), name))
	return name
}

type answer struct {
	code   int
	header http.Header
	body   string
}

func get(ctx context.Context, client *http.Client, url string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return answer{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, string(body)}, err
}

// waitForCode repeats a GET until it is answered with code.
func waitForCode(t *testing.T, endpoint controlplane.Endpoint, id controlplane.Identity, path string, code int) (got answer) {
	t.Helper()
	client, err := endpoint.HTTPClient(id)
	check(t, err)
	eventually(t, func() error {
		if got, err = get(t.Context(), client, endpoint.URL+path); err == nil && got.code != code {
			return fmt.Errorf("GET %s: %d %.300s, want %d", path, got.code, got.body, code)
		}
		return err
	})
	return got
}

// startSeawall runs one on the harness's own files.
func startSeawall(t *testing.T, flags ...string) *controlplane.Seawall {
	t.Helper()
	s, err := cluster.StartSeawall(t.Context(), controlplane.SeawallOptions{Flags: flags})
	check(t, err)
	t.Cleanup(func() { check(t, s.Stop()) })
	return s
}
