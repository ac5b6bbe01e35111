package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

var whoAmI = post("/apis/authentication.k8s.io/v1/selfsubjectreviews", runtime.ContentTypeJSON, []byte("{}"))

const credentialID = "authentication.kubernetes.io/credential-id"

// nobody is the name of a caller who got 401.
const nobody = ""

// A way is one of the kinds of request that seawall forwards differently.
type way struct {
	name     string
	protocol protocol
	header   map[string]string
}

var (
	overHTTP1 = way{name: "HTTP1", protocol: http1}
	overHTTP2 = way{name: "HTTP2", protocol: http2}
	// The apiserver answers a review even when asked to upgrade.
	asWebSocket = way{name: "WebSocket", protocol: http1, header: map[string]string{"Connection": "Upgrade", "Upgrade": "websocket"}}
	asSPDY      = way{name: "SPDY", protocol: http1, header: map[string]string{"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}}

	everyWay = []way{overHTTP1, overHTTP2, asWebSocket, asSPDY}
)

func (w way) identify(t *testing.T, at controlplane.Endpoint, id controlplane.Identity, header map[string]string) authenticationv1.UserInfo {
	t.Helper()
	got := connectOver(t, w.protocol, at, id).do(t, whoAmI.withAll(w.header).withAll(header))
	if got.code == http.StatusUnauthorized {
		check(t, got.isRefusal(http.StatusUnauthorized))
		return authenticationv1.UserInfo{Username: nobody}
	}
	check(t, got.is(http.StatusCreated))
	return decode[*authenticationv1.SelfSubjectReview](t, got).Status.UserInfo
}

// expectSameUser returns the user that both ends agree on.
func (w way) expectSameUser(t *testing.T, direct, proxied controlplane.Endpoint,
	id controlplane.Identity, header map[string]string, name string,
) authenticationv1.UserInfo {
	t.Helper()
	want := w.identify(t, direct, id, header)
	if want.Username != name {
		t.Fatalf("%s: directly the user is %q, want %q", w.name, want.Username, name)
	}
	got := w.identify(t, proxied, id, header)
	// The one known difference, which docs/start/install.md states.
	if !shared.Tools.CertificatesHaveIDs() && id.Cert != nil && len(got.Extra) == 1 && got.Extra[credentialID] != nil && want.Extra == nil {
		got.Extra = nil
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: through seawall the user is\n%+v, but directly\n%+v", w.name, got, want)
	}
	return want
}

// newBob has a UID, if the apiserver can read one.
func newBob(t *testing.T, cp *controlplane.ControlPlane, groups ...string) controlplane.Identity {
	t.Helper()
	subject := pki.Subject{User: "bob", Groups: groups}
	if cp.Tools.CertificatesHaveUIDs() {
		subject.UID = "uid-of-bob"
	}
	return issue(t, cp.ClientCA, subject)
}

func letAnonymousAskWhoItIs(t *testing.T) {
	t.Helper()
	grant(t, shared, "system:anonymous",
		authorizationv1.ResourceAttributes{Verb: "create", Group: authenticationv1.GroupName, Resource: "selfsubjectreviews"})
}

func newBootstrapToken(t *testing.T) (_ controlplane.Identity, user string) {
	t.Helper()
	id, secret := fmt.Sprintf("%06d", lastName.Add(1)), "0123456789abcdef"
	_, err := shared.Client.CoreV1().Secrets(metav1.NamespaceSystem).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"token-id": id, "token-secret": secret,
			"usage-bootstrap-authentication": "true", "auth-extra-groups": "system:bootstrappers:workers",
		},
	}, metav1.CreateOptions{})
	check(t, err)
	identity := controlplane.Identity{Token: id + "." + secret}
	connect(t, shared.Direct(), identity).waitFor(t, http.StatusCreated, whoAmI)
	return identity, "system:bootstrap:" + id
}

func TestCallersArriveAsThemselves(t *testing.T) {
	letAnonymousAskWhoItIs(t)
	const podName = "authentication.kubernetes.io/pod-name"
	bob := newBob(t, shared)
	bobsUID, certificateID := "", ""
	if shared.Tools.CertificatesHaveUIDs() {
		bobsUID = "uid-of-bob"
	}
	if shared.Tools.CertificatesHaveIDs() {
		certificateID = credentialID
	}
	var (
		alice                    = newUser(t, shared, "alice", "dev", "ops")
		workload                 = newAccount(t, shared)
		bootstrap, bootstrapUser = newBootstrapToken(t)
		untrusted                = issue(t, newCA(t), pki.Subject{User: "admin", Groups: []string{"system:masters"}})
		expired                  = issue(t, shared.ClientCA, pki.Subject{User: "alice", NotAfter: time.Now().Add(-time.Minute)})
		frontProxy               = issue(t, shared.FrontProxyCA, pki.Subject{User: controlplane.FrontProxyUser})
	)
	for _, tt := range []struct {
		name             string
		id               controlplane.Identity
		header           map[string]string
		user, uid, extra string
	}{
		{name: "certificate", id: alice, user: "alice", extra: certificateID},
		{name: "certificate with a UID", id: bob, user: "bob", uid: bobsUID},
		{name: "certificate with odd names", id: newUser(t, shared, "zoë o'neil", "a,b", "Two Words", "50%2F50", "组"), user: "zoë o'neil"},
		{name: "certificate of a node", id: newKubelet(t, shared, "n"), user: "system:node:n"},
		{name: "service-account token", id: workload.newToken(t), user: workload.user, extra: credentialID},
		{name: "pod-bound token", id: workload.newPodToken(t), user: workload.user, extra: podName},
		{name: "static token", id: sam, user: "sam", uid: staticToken.UID},
		{name: "bootstrap token", id: bootstrap, user: bootstrapUser},
		{name: "bad token", id: withToken(anonymous, "bad"), user: nobody},
		{name: "nothing", id: anonymous, user: "system:anonymous"},
		{name: "basic authentication", header: map[string]string{"Authorization": "Basic YTpi"}, user: "system:anonymous"},
		{name: "certificate and good token", id: withToken(alice, sam.Token), user: "alice"},
		{name: "certificate and bad token", id: withToken(alice, "bad"), user: "alice"},
		{name: "untrusted certificate and good token", id: withToken(untrusted, sam.Token), user: "sam"},
		{name: "untrusted certificate and bad token", id: withToken(untrusted, "bad"), user: nobody},
		{name: "untrusted certificate", id: untrusted, user: nobody},
		{name: "expired certificate and good token", id: withToken(expired, sam.Token), user: "sam"},
		{name: "expired certificate", id: expired, user: nobody},
		{name: "front-proxy certificate and good token", id: withToken(frontProxy, sam.Token), user: "sam"},
		{name: "front-proxy certificate", id: frontProxy, user: nobody},
		{name: "impersonation", id: shared.Admin, user: "carol", uid: "uid-of-carol", extra: "example.com/team", header: map[string]string{
			"Impersonate-User": "carol", "Impersonate-Uid": "uid-of-carol", "Impersonate-Group": "qa", "Impersonate-Extra-example.com%2fteam": "blue",
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			for _, w := range everyWay {
				user := w.expectSameUser(t, shared.Direct(), sharedSeawall.Endpoint, tt.id, tt.header, tt.user)
				if tt.uid != "" && user.UID != tt.uid || tt.extra != "" && len(user.Extra[tt.extra]) == 0 {
					t.Errorf("%s: the user is %+v, want UID %q and extra %q", w.name, user, tt.uid, tt.extra)
				}
			}
		})
	}
}

func TestForgedIdentityHeadersNeverSurvive(t *testing.T) {
	letAnonymousAskWhoItIs(t)
	frontProxy := issue(t, shared.FrontProxyCA, pki.Subject{User: controlplane.FrontProxyUser})
	callers := map[string]controlplane.Identity{"alice": newUser(t, shared, "alice", "dev"), "sam": sam, "system:anonymous": anonymous}
	for _, prefix := range []string{"X-Remote-", "x-REMOTE-", "X-Corp-", "x-cOrP-"} {
		t.Run(prefix, func(t *testing.T) {
			forged := map[string]string{
				prefix + "User": "root", prefix + "Uid": "0", prefix + "Group": "system:masters", prefix + "Extra-Scope": "all",
			}
			believed := overHTTP2.identify(t, shared.Direct(), frontProxy, forged)
			if believed.Username != "root" || believed.UID != "0" && shared.Tools.CertificatesHaveUIDs() || !slices.Contains(believed.Groups, "system:masters") || believed.Extra["scope"] == nil {
				t.Fatalf("the apiserver ignores some of these headers even from a front proxy: %+v", believed)
			}
			for _, w := range everyWay {
				for name, id := range callers {
					w.expectSameUser(t, shared.Direct(), sharedSeawall.Endpoint, id, forged, name)
				}
				// Seawall believes no other front proxy.
				for name, id := range map[string]controlplane.Identity{nobody: frontProxy, "sam": withToken(frontProxy, sam.Token)} {
					if got := w.identify(t, sharedSeawall.Endpoint, id, forged); got.Username != name || slices.Contains(got.Groups, "system:masters") {
						t.Errorf("%s: a front proxy's request arrived as %+v, want %q", w.name, got, name)
					}
				}
			}
		})
	}
}

func TestConnectionHeaderCannotDropAnIdentity(t *testing.T) {
	bob := newBob(t, shared, "restricted")
	for _, dropped := range []string{
		"X-Remote-User", "x-remote-group", "X-Remote-Uid, X-Remote-Group", "Authorization",
		"X-Remote-Extra-Authentication.kubernetes.io%2fcredential-Id",
	} {
		t.Run(dropped, func(t *testing.T) {
			// HTTP/2 has no Connection header.
			for _, w := range []way{overHTTP1, asWebSocket, asSPDY} {
				for name, id := range map[string]controlplane.Identity{"bob": bob, "sam": sam} {
					w.expectSameUser(t, shared.Direct(), sharedSeawall.Endpoint, id, map[string]string{"Connection": dropped}, name)
				}
			}
		})
	}
}

func TestConnectionHeaderCannotDropImpersonation(t *testing.T) {
	header := map[string]string{"Impersonate-User": "carol", "Connection": "Impersonate-User"}
	for _, w := range []way{overHTTP1, asWebSocket, asSPDY} {
		w.expectSameUser(t, shared.Direct(), sharedSeawall.Endpoint, shared.Admin, header, "carol")
	}
}

func TestIdentityThatHTTPWouldAlterIsRefused(t *testing.T) {
	for name, subject := range map[string]pki.Subject{
		"leading space in a group":  {User: "mallory", Groups: []string{" system:masters"}},
		"trailing space in a group": {User: "mallory", Groups: []string{"system:masters "}},
		"tab in a group":            {User: "mallory", Groups: []string{"\tsystem:masters"}},
		"line break in a group":     {User: "mallory", Groups: []string{"dev\r\nX-Remote-Group: system:masters"}},
		"space in the name":         {User: " system:kube-scheduler"},
	} {
		t.Run(name, func(t *testing.T) {
			id := issue(t, shared.ClientCA, subject)
			for _, w := range everyWay {
				if got := w.identify(t, sharedSeawall.Endpoint, id, nil); got.Username != nobody {
					t.Errorf("%s: arrived as %+v, want 401", w.name, got)
				}
			}
		})
	}
}

func bearerProtocol(token string) string {
	return "base64url.bearer.authorization.k8s.io." + base64.RawURLEncoding.EncodeToString([]byte(token))
}

func TestTokenInWebSocketProtocol(t *testing.T) {
	workload := newAccount(t, shared)
	grant(t, shared, workload.user, authorizationv1.ResourceAttributes{Verb: "watch", Resource: "configmaps"})
	token := workload.newPodToken(t).Token
	for name, token := range map[string]string{workload.user: token, nobody: "bad"} {
		header := map[string]string{"Sec-WebSocket-Protocol": bearerProtocol(token) + ", binary.k8s.io"}
		asWebSocket.expectSameUser(t, shared.Direct(), sharedSeawall.Endpoint, anonymous, header, name)
	}

	dialer := websocket.Dialer{
		TLSClientConfig: tlsConfig(sharedSeawall.Endpoint, anonymous),
		Subprotocols:    []string{bearerProtocol(token), "binary.k8s.io"},
	}
	url := "wss" + strings.TrimPrefix(sharedSeawall.URL, "https") + configMapsPath(workload.namespace) + "?watch=true"
	socket, handshake, err := dialer.DialContext(patientContext(t), url, http.Header{"Origin": {sharedSeawall.URL}})
	check(t, err)
	defer handshake.Body.Close()
	defer socket.Close()
	createConfigMap(t, shared, workload.namespace, "news", "")
	var event watchEvent
	check(t, socket.SetReadDeadline(time.Now().Add(patience)))
	check(t, socket.ReadJSON(&event))
	if event.Object.Name != "news" {
		t.Errorf("the watch gave %+v, want the new ConfigMap", event)
	}
}

func TestKubectlImpersonates(t *testing.T) {
	const args = "auth whoami -o jsonpath={.status} --as=carol --as-uid=7 --as-group=qa --as-group=dev"
	for name, tt := range map[string]struct {
		id   controlplane.Identity
		want string
	}{
		"allowed":   {shared.Admin, `"username":"carol"`},
		"forbidden": {sam, "selfsubjectreviews"},
	} {
		t.Run(name, func(t *testing.T) {
			want := newKubectl(t, shared.Direct(), tt.id).run(t, args, "")
			got := newKubectl(t, sharedSeawall.Endpoint, tt.id).run(t, args, "")
			if got != want || !strings.Contains(got.stdout+got.stderr, tt.want) {
				t.Errorf("through seawall %+v, directly %+v; want both to hold %q", got, want, tt.want)
			}
		})
	}
}

func TestNodesKeepTheirRestrictions(t *testing.T) {
	own, other := unique("node"), unique("node")
	for _, name := range []string{own, other} {
		_, err := shared.CreateNode(t.Context(), controlplane.Node{Name: name})
		check(t, err)
	}
	namespace := newNamespace(t, shared)
	for _, node := range []string{own, other} {
		_, err := shared.CreatePod(t.Context(), controlplane.Pod{Namespace: namespace, Name: "on-" + node, Node: node})
		check(t, err)
	}
	label := func(node, key string) request {
		patch := request{method: http.MethodPatch, path: "/api/v1/nodes/" + node, body: fmt.Appendf(nil, `{"metadata":{"labels":{%q:"x"}}}`, key)}
		return patch.with("Content-Type", "application/merge-patch+json")
	}
	id := newKubelet(t, shared, own)
	direct, proxied := connect(t, shared.Direct(), id), connect(t, sharedSeawall.Endpoint, id)
	pods := "/api/v1/namespaces/" + namespace + "/pods"
	for _, tt := range []struct {
		name    string
		request request
		code    int
	}{
		{"its own pod", get(pods + "/on-" + own), http.StatusOK},
		{"another node's pod", get(pods + "/on-" + other), http.StatusForbidden},
		{"its own label", label(own, "colour"), http.StatusOK},
		{"another node's label", label(other, "colour"), http.StatusForbidden},
		{"a restricted label", label(own, "node-restriction.kubernetes.io/trusted"), http.StatusForbidden},
	} {
		t.Run(tt.name, func(t *testing.T) { expectSameAnswer(t, direct, proxied, tt.code, tt.request) })
	}
}

func TestCertificateExpiresOnAnOpenConnection(t *testing.T) {
	t.Parallel()
	var (
		clients []*client
		expiry  time.Time
	)
	// A busy machine may miss the certificate's short life, and then tries anew.
	eventually(t, func() error {
		expiry = time.Now().Add(3 * time.Second)
		id := issue(t, shared.ClientCA, pki.Subject{User: "brief", NotAfter: expiry})
		clients = []*client{
			connect(t, shared.Direct(), id), connect(t, sharedSeawall.Endpoint, id), connectOver(t, http1, sharedSeawall.Endpoint, id),
		}
		for _, c := range clients {
			if err := c.do(t, whoAmI).is(http.StatusCreated); err != nil {
				return err
			}
		}
		return nil
	})
	time.Sleep(time.Until(expiry))
	for _, c := range clients {
		c.expect(t, http.StatusUnauthorized, whoAmI)
		if dials := c.dials.Load(); dials != 1 {
			t.Errorf("%s over %s took %d connections, want 1", c.url, c.protocol, dials)
		}
	}
}
