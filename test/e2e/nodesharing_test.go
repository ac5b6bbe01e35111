package e2e

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
	"seawall.dev/seawall/test/pki"
)

const sharingActive = "seawall_review_node_sharing_active"

func nodeMetrics(node string) authorizationv1.ResourceAttributes {
	return authorizationv1.ResourceAttributes{Verb: "get", Version: "v1", Resource: "nodes", Subresource: "metrics", Name: node}
}

// scrape sends the two reviews that a node's kubelet makes of a scraper's token.
func scrape(t *testing.T, kubelet *client, node, token string) (who, access response) {
	t.Helper()
	who = kubelet.expect(t, http.StatusCreated, tokenReview(runtime.ContentTypeProtobuf, token))
	user := decode[*authenticationv1.TokenReview](t, who).Status.User
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, ResourceAttributes: new(nodeMetrics(node)),
		Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range user.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	return who, kubelet.expect(t, http.StatusCreated, accessReview(runtime.ContentTypeProtobuf, spec))
}

// scrapeBothWays reports any difference from the apiserver's answers, or from want.
func scrapeBothWays(t *testing.T, cp *controlplane.ControlPlane, direct, proxied controlplane.Endpoint, node, token string, want bool) error {
	t.Helper()
	id := newKubelet(t, cp, node)
	wantWho, wantAccess := scrape(t, connect(t, direct, id), node, token)
	who, access := scrape(t, connect(t, proxied, id), node, token)
	if got := allowed(t, access); got != want {
		return fmt.Errorf("on %s allowed=%t, want %t", node, got, want)
	}
	return cmp.Or(sameReview(t, who, wantWho), sameReview(t, access, wantAccess))
}

const fleetSize = 20

// scrapeFleet counts the upstream reviews that a scrape of new nodes causes.
func scrapeFleet(t *testing.T, at controlplane.Endpoint, token string) int {
	t.Helper()
	before := upstreamReviews(t)
	for range fleetSize {
		node := unique("node")
		if _, access := scrape(t, connect(t, at, newKubelet(t, shared, node)), node, token); !allowed(t, access) {
			t.Fatalf("%s was told %s, want an allow", node, access)
		}
	}
	return upstreamReviews(t) - before
}

func TestNodesShareReviews(t *testing.T) {
	scraper, picky, nameless, outsider := newAccount(t, shared), newAccount(t, shared), newAccount(t, shared), newAccount(t, shared)
	bind(t, shared, nameless.user, rbacv1.PolicyRule{
		Verbs: []string{"get"}, APIGroups: []string{""}, Resources: []string{"nodes/metrics"}, ResourceNames: []string{""},
	})
	check(t, shared.WaitForAccess(t.Context(), nameless.user, nodeMetrics("")))
	grant(t, shared, scraper.user, nodeMetrics(""))
	grant(t, shared, picky.user, nodeMetrics("chosen"))
	s := startSeawall(t, shared, longTTL, "--share-node-reviews")
	waitForMetric(t, s, sharingActive, nil, 1)

	t.Run("a fleet costs a few reviews", func(t *testing.T) {
		undisturbed(t, s, func() error {
			// One for each kind's proof, one for the token, and one for its access.
			if reviews := scrapeFleet(t, s.Endpoint, scraper.newPodToken(t).Token); reviews > 4 {
				return fmt.Errorf("%d nodes caused %d reviews, want at most 4", fleetSize, reviews)
			}
			if reviews := scrapeFleet(t, s.Endpoint, scraper.newPodToken(t).Token); reviews != 1 {
				return fmt.Errorf("the scraper's second pod caused %d reviews, want only its token's", reviews)
			}
			return nil
		})
	})

	for name, tt := range map[string]struct {
		token             string
		onChosen, onOther bool
	}{
		"a grant on all nodes":      {scraper.newPodToken(t).Token, true, true},
		"a grant on one node":       {picky.newPodToken(t).Token, true, false},
		"a grant on the empty name": {nameless.newPodToken(t).Token, false, false},
		"no grant":                  {outsider.newPodToken(t).Token, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			undisturbed(t, s, func() error {
				on := func(node string, want bool) error {
					return scrapeBothWays(t, shared, shared.Direct(), s.Endpoint, node, tt.token, want)
				}
				return cmp.Or(on("chosen", tt.onChosen), on(unique("node"), tt.onOther), on("chosen", tt.onChosen))
			})
		})
	}

	t.Run("a forged token", func(t *testing.T) {
		good := scraper.newPodToken(t)
		kubelet := connect(t, s.Endpoint, newKubelet(t, shared, unique("node")))
		kubelet.warm(t, tokenReview(runtime.ContentTypeProtobuf, good.Token))
		if got := kubelet.do(t, tokenReview(runtime.ContentTypeProtobuf, forge(good).Token)); authenticated(t, got) {
			t.Errorf("got %s, want a rejection", got)
		}
	})

	t.Run("the nodes' proof serves only nodes", func(t *testing.T) {
		question := canUser(scraper.user, nodeMetrics("chosen"))
		undisturbed(t, s, func() error {
			connect(t, s.Endpoint, newKubelet(t, shared, unique("node"))).warm(t, question)
			return cmp.Or(
				connect(t, s.Endpoint, newUser(t, shared, "system:node:groupless")).do(t, question).isForwarded(http.StatusForbidden),
				connect(t, s.Endpoint, newUser(t, shared, "misnamed", "system:nodes")).do(t, question).isForwarded(http.StatusForbidden),
			)
		})
	})
}

func TestNodesShareNothingByDefault(t *testing.T) {
	scraper := newAccount(t, shared)
	grant(t, shared, scraper.user, nodeMetrics(""))
	token := scraper.newPodToken(t).Token
	if proxied, direct := scrapeFleet(t, sharedSeawall.Endpoint, token), scrapeFleet(t, shared.Direct(), token); proxied != direct || direct != 2*fleetSize {
		t.Errorf("%d nodes caused %d reviews through seawall and %d directly, want two each", fleetSize, proxied, direct)
	}
	if active := metric(t, sharedSeawall, sharingActive, nil); active != 0 {
		t.Errorf("%s = %d without the flag", sharingActive, active)
	}
}

// startDenyWebhook returns the kubeconfig of an authorizer that denies access to
// nodes named locked-*, and has no opinion on anything else.
func startDenyWebhook(t *testing.T) string {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review authorizationv1.SubjectAccessReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		on := review.Spec.ResourceAttributes
		review.Status.Denied = on != nil && strings.HasPrefix(on.Name, "locked-")
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_ = json.NewEncoder(w).Encode(&review) // fails only if the apiserver has gone
	}))
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "webhook.kubeconfig")
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	check(t, controlplane.Endpoint{URL: server.URL, CAPEM: ca}.WriteKubeconfig(kubeconfig, anonymous))
	return kubeconfig
}

// Both apiservers read one file. A running one refuses a reload that drops a
// built-in authorizer, so AlwaysDeny, which here changes no verdict, keeps the
// first from following the second.
const (
	authorizersWithoutWebhook = `
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthorizationConfiguration
authorizers:
  - {type: Node, name: node}
  - {type: RBAC, name: rbac}
  - {type: AlwaysDeny, name: alwaysdeny}
`
	authorizersWithWebhook = `
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthorizationConfiguration
authorizers:
  - type: Webhook
    name: locks
    webhook:
      timeout: 30s
      failurePolicy: Deny
      subjectAccessReviewVersion: v1
      matchConditionSubjectAccessReviewVersion: v1
      matchConditions:
        - expression: has(request.resourceAttributes) && request.resourceAttributes.subresource == 'metrics'
      connectionInfo: {type: KubeConfigFile, kubeConfigFile: %q}
  - {type: Node, name: node}
  - {type: RBAC, name: rbac}
`
)

func TestWebhookAuthorizerStopsSharing(t *testing.T) {
	t.Parallel()
	webhook := startDenyWebhook(t)
	authorizers := filepath.Join(t.TempDir(), "authorizers.yaml")
	check(t, pki.ReplaceFile(authorizers, []byte(authorizersWithoutWebhook)))
	cp := startControlPlane(t, controlplane.Options{APIServers: 2, AuthorizationConfigFile: authorizers})
	plain, guarded := cp.APIServers[0], cp.APIServers[1]
	scraper := newAccount(t, cp)
	grant(t, cp, scraper.user, nodeMetrics(""))
	token := scraper.newPodToken(t).Token
	flags := []string{longTTL, "--share-node-reviews"}
	mixed := startSeawall(t, cp, flags...)
	waitForMetric(t, mixed, sharingActive, nil, 1)
	scrapeNew := func(t *testing.T, at controlplane.Endpoint, prefix string) response {
		t.Helper()
		node := unique(prefix)
		_, access := scrape(t, connect(t, at, newKubelet(t, cp, node)), node, token)
		return access
	}
	eventually(t, func() error { return scrapeNew(t, mixed.Endpoint, "locked").isHit() })

	guarded.Kill()
	check(t, pki.ReplaceFile(authorizers, fmt.Appendf(nil, authorizersWithWebhook, webhook)))
	check(t, guarded.Start(t.Context()))
	if !allowed(t, scrapeNew(t, plain.Endpoint, "locked")) || allowed(t, scrapeNew(t, guarded.Endpoint, "locked")) {
		t.Fatal("the webhook must be in the second apiserver alone")
	}
	waitForGateToClose := func(t *testing.T, s *controlplane.Seawall) {
		t.Helper()
		waitForLog(t, s, "that it found a webhook", func(e logEntry) bool { return e.Msg == "nodes do not share reviews" })
		if active := metric(t, s, sharingActive, nil); active != 0 {
			t.Errorf("%s = %d, want 0", sharingActive, active)
		}
	}

	t.Run("in one upstream of two", func(t *testing.T) {
		waitForGateToClose(t, mixed)
		verdicts := map[bool]int{}
		eventually(t, func() error {
			// A kubelet that has earned hits must not get the shared answer either.
			node := unique("locked")
			kubelet := connect(t, mixed.Endpoint, newKubelet(t, cp, node))
			kubelet.warm(t, newQuestion())
			_, access := scrape(t, kubelet, node, token)
			check(t, access.isForwarded(http.StatusCreated))
			if verdicts[allowed(t, access)]++; verdicts[false] == 0 {
				return fmt.Errorf("none of %d reviews reached the webhook", verdicts[true])
			}
			return nil
		})
	})

	t.Run("in every upstream", func(t *testing.T) {
		s := startSeawallWith(t, cp, controlplane.SeawallOptions{Flags: flags, Upstreams: []string{guarded.URL}})
		waitForGateToClose(t, s)
		for range 3 {
			check(t, scrapeBothWays(t, cp, guarded.Endpoint, s.Endpoint, unique("open"), token, true))
			check(t, scrapeBothWays(t, cp, guarded.Endpoint, s.Endpoint, unique("locked"), token, false))
		}
	})
}
