package e2e

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/keyutil"

	"seawall.dev/seawall/test/controlplane"
)

// resigned returns a token with other claims, signed by the cluster's key unless it is to be forged.
func resigned(t *testing.T, cp *controlplane.ControlPlane, id controlplane.Identity, forged bool, change func(*jwt.Claims)) controlplane.Identity {
	t.Helper()
	parsed, err := jwt.ParseSigned(id.Token, []jose.SignatureAlgorithm{jose.RS256, jose.ES256})
	check(t, err)
	var claims jwt.Claims
	check(t, parsed.UnsafeClaimsWithoutVerification(&claims))
	change(&claims)
	key, err := keyutil.PrivateKeyFromFile(cp.SigningKeyFile())
	check(t, err)
	algorithm := jose.SignatureAlgorithm(parsed.Headers[0].Algorithm)
	if forged {
		key, err = rsa.GenerateKey(rand.Reader, 2048)
		check(t, err)
		algorithm = jose.RS256
	}
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key, KeyID: parsed.Headers[0].KeyID}}, nil)
	check(t, err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	check(t, err)
	return controlplane.Identity{Token: token}
}

type noStreamingLists struct{}

func (noStreamingLists) IsWatchListSemanticsUnSupported() bool { return true }

func TestNamedUsersGetOldStateWhileNoApiserverAnswers(t *testing.T) {
	t.Parallel()
	for _, outage := range []string{"dead", "frozen"} {
		t.Run(outage, func(t *testing.T) {
			t.Parallel()
			testOutage(t, outage == "frozen")
		})
	}
}

func testOutage(t *testing.T, frozen bool) {
	const old = "/api/v1/namespaces?resourceVersion=0"
	cp := startControlPlane(t, controlplane.Options{})
	namespaces, services := authorizationv1.ResourceAttributes{Resource: "namespaces"}, authorizationv1.ResourceAttributes{Resource: "services"}
	dns, known := newReader(t, cp, namespaces, services)
	_, other := newReader(t, cp, namespaces)
	flags := []string{"--mirror=auto,namespaces,nodes", "--mirror-stale-users=" + dns.user}
	s := startMirror(t, cp, controlplane.SeawallOptions{Flags: append(flags, "--mirror-stale-for=1h")}, 4)
	brief := startMirror(t, cp, controlplane.SeawallOptions{Flags: append(flags, "--mirror-stale-for=1ms")}, 4)
	isStale := func(got response) bool { return got.header.Get("Seawall-Mirror") == "stale" }
	for _, id := range []controlplane.Identity{known, other} {
		for _, replica := range []*controlplane.Seawall{s, brief} {
			if isStale(connect(t, replica.Endpoint, id).expect(t, http.StatusOK, get(old))) {
				t.Fatal("an answer is stale while the apiserver is up")
			}
		}
	}
	unmet := dns.newPodToken(t)
	waitForLog(t, s, "that it is prepared", func(e logEntry) bool { return strings.HasPrefix(e.Msg, "prepared for an outage") })

	apiserver := cp.APIServers[0]
	if frozen {
		check(t, apiserver.Freeze())
		t.Cleanup(func() { check(t, apiserver.Thaw()) })
	} else {
		apiserver.Kill()
	}
	// A frozen apiserver leaves what is forwarded to it unanswered.
	try := func(at *controlplane.Seawall, id controlplane.Identity, path string) response {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		got, _ := connect(t, at.Endpoint, id).try(ctx, get(path))
		return got
	}
	eventually(t, func() error {
		if got := try(s, unmet, old); !isStale(got) || !strings.Contains(got.header.Get("Warning"), "no apiserver") || !strings.Contains(string(got.body), dns.namespace) {
			return fmt.Errorf("got %s with %v", got, got.header)
		}
		return nil
	})
	clientset, err := s.Clientset(unmet)
	check(t, err)
	source := cache.NewListWatchFromClient(clientset.CoreV1().RESTClient(), "namespaces", "", fields.Everything())
	informer := cache.NewSharedInformer(source, new(corev1.Namespace), 0)
	go informer.RunWithContext(t.Context())
	holds := func(namespace string) {
		eventually(t, func() error {
			if _, found, _ := informer.GetStore().GetByKey(namespace); !found {
				return fmt.Errorf("the informer lacks %s", namespace)
			}
			return nil
		})
	}
	holds(dns.namespace)
	// Before 1.35, client-go lists and then watches.
	listing := cache.NewSharedInformer(cache.ToListWatcherWithWatchListSemantics(source, noStreamingLists{}), new(corev1.Namespace), 0)
	go listing.RunWithContext(t.Context())
	if !cache.WaitForCacheSync(patientContext(t).Done(), listing.HasSynced) {
		t.Error("an informer that lists did not sync")
	}
	if !strings.Contains(s.Log(), `"seawall.dev/stale":"true"`) || metric(t, s, "seawall_mirror_requests_total", labels{"result": "stale"}) == 0 {
		t.Error("stale answers are not audited and counted")
	}

	same := func(*jwt.Claims) {}
	for name, c := range map[string]struct {
		at     *controlplane.Seawall
		id     controlplane.Identity
		path   string
		served bool
	}{
		"a known token":      {s, known, old, true},
		"a token, resigned":  {s, resigned(t, cp, unmet, false, same), old, true},
		"a forged token":     {s, resigned(t, cp, unmet, true, same), old, false},
		"an expired token":   {s, resigned(t, cp, unmet, false, func(c *jwt.Claims) { c.Expiry = jwt.NewNumericDate(time.Now().Add(-2 * time.Second)) }), old, false},
		"no expiry":          {s, resigned(t, cp, unmet, false, func(c *jwt.Claims) { c.Expiry = nil }), old, false},
		"another audience":   {s, resigned(t, cp, unmet, false, func(c *jwt.Claims) { c.Audience = jwt.Audience{"vault"} }), old, false},
		"another issuer":     {s, resigned(t, cp, unmet, false, func(c *jwt.Claims) { c.Issuer = "https://example.com" }), old, false},
		"another user":       {s, other, old, false},
		"not listed":         {s, unmet, "/api/v1/services?resourceVersion=0", false},
		"not allowed":        {s, unmet, "/api/v1/nodes?resourceVersion=0", false},
		"a consistent read":  {s, unmet, "/api/v1/namespaces", false},
		"a future revision":  {s, unmet, "/api/v1/namespaces?resourceVersion=999999", false},
		"after the duration": {brief, known, old, false},
	} {
		if got := try(c.at, c.id, c.path); (got.code == http.StatusOK) != c.served {
			t.Errorf("%s got %s", name, got)
		}
	}
	newCLI(s).run(t, "block serviceaccount "+dns.namespace+"/default --for 5m --reason test")
	check(t, try(s, unmet, old).isRefusal(http.StatusTooManyRequests))
	newCLI(s).run(t, "unblock serviceaccount "+dns.namespace+"/default")

	if frozen {
		check(t, apiserver.Thaw())
	} else {
		check(t, apiserver.Start(t.Context()))
	}
	_, err = cp.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "afterwards"}}, metav1.CreateOptions{})
	check(t, err)
	holds("afterwards")
	if got := connect(t, s.Endpoint, unmet).expect(t, http.StatusOK, get(old)); isStale(got) {
		t.Error("an answer is stale after the outage")
	}
}
