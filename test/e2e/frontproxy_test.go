package e2e

import (
	"bytes"
	"net/http"
	"slices"
	"testing"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

// expectRefusalNaming checks that a refusal tells the operator which flag to mend.
func expectRefusalNaming(t *testing.T, got response, code int, flag string) {
	t.Helper()
	check(t, got.isRefusal(code))
	if !bytes.Contains(got.body, []byte(flag)) {
		t.Errorf("got %s, want it to name %s", got, flag)
	}
}

func TestUntrustedFrontProxyCertificateRefusesCertificateUsers(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name    string
		ca      *pki.CA
		subject pki.Subject
		flag    string
	}{
		// The apiserver would take every caller for this user.
		{"an ordinary user's", shared.ClientCA, pki.Subject{User: "root", Groups: []string{"system:masters"}}, "--requestheader-client-ca-file"},
		{"with another name", shared.FrontProxyCA, pki.Subject{User: "stranger"}, "--requestheader-allowed-names"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			s := newSeawall(t, shared, controlplane.SeawallOptions{})
			check(t, issue(t, tt.ca, tt.subject).Cert.Write(s.Files.ProxyCert, s.Files.ProxyKey))
			start(t, s)
			got := connect(t, s.Endpoint, newUser(t, shared, "alice")).do(t, whoAmI)
			expectRefusalNaming(t, got, http.StatusServiceUnavailable, tt.flag)
			for _, w := range everyWay {
				w.expectSameUser(t, shared.Direct(), s.Endpoint, sam, nil, "sam")
			}
		})
	}
}

func TestTokensOnly(t *testing.T) {
	letAnonymousAskWhoItIs(t)
	s := startSeawallWith(t, shared, controlplane.SeawallOptions{TokensOnly: true})
	expectRefusalNaming(t, connect(t, s.Endpoint, shared.Admin).do(t, whoAmI), http.StatusUnauthorized, "--proxy-client-cert-file")
	for _, w := range everyWay {
		w.expectSameUser(t, shared.Direct(), s.Endpoint, sam, map[string]string{"X-Remote-User": "root"}, "sam")
		w.expectSameUser(t, shared.Direct(), s.Endpoint, anonymous, nil, "system:anonymous")
		for name, id := range map[string]controlplane.Identity{nobody: shared.Admin, "sam": withToken(shared.Admin, sam.Token)} {
			if got := w.identify(t, s.Endpoint, id, nil); got.Username != name {
				t.Errorf("%s: a certificate's holder arrived as %q, want %q", w.name, got.Username, name)
			}
		}
	}
}

func TestAPIServerWithOtherAuthenticationFlags(t *testing.T) {
	t.Parallel()
	cp := startControlPlane(t, controlplane.Options{
		StaticTokens:   []controlplane.StaticToken{staticToken},
		APIServerFlags: []string{"--anonymous-auth=false", "--requestheader-uid-headers="},
	})
	s := startSeawall(t, cp)

	t.Run("anonymous callers stay out", func(t *testing.T) {
		for _, w := range everyWay {
			w.expectSameUser(t, cp.Direct(), s.Endpoint, anonymous, nil, nobody)
			w.expectSameUser(t, cp.Direct(), s.Endpoint, anonymous, map[string]string{"X-Remote-User": "system:anonymous"}, nobody)
		}
	})

	t.Run("a UID is not dropped silently", func(t *testing.T) {
		bob := issue(t, cp.ClientCA, pki.Subject{User: "bob", UID: "uid-of-bob"})
		expectRefusalNaming(t, connect(t, s.Endpoint, bob).do(t, whoAmI), http.StatusServiceUnavailable, "--requestheader-uid-headers")
		overHTTP2.expectSameUser(t, cp.Direct(), s.Endpoint, newUser(t, cp, "alice"), nil, "alice")
	})

	t.Run("nobody becomes the front proxy when its CA is also a client CA", func(t *testing.T) {
		check(t, pki.ReplaceFile(cp.ClientCAFile(), slices.Concat(cp.ClientCA.CertPEM, cp.FrontProxyCA.CertPEM)))
		frontProxy := issue(t, cp.FrontProxyCA, pki.Subject{User: controlplane.FrontProxyUser})
		connect(t, cp.Direct(), frontProxy).waitFor(t, http.StatusCreated, whoAmI)
		for _, w := range everyWay {
			for name, id := range map[string]controlplane.Identity{"alice": newUser(t, cp, "alice"), "sam": sam, nobody: anonymous} {
				w.expectSameUser(t, cp.Direct(), s.Endpoint, id, nil, name)
			}
		}
	})
}
