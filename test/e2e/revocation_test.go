package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

const evictions = "seawall_review_evictions_total"

func TestRBACChangesEvictEarly(t *testing.T) {
	s := startSeawall(t, shared, longTTL)
	admin := connect(t, s.Endpoint, shared.Admin)
	rbac := shared.Client.RbacV1()
	// Seawall serves before it has loaded these, and a load would take in a deletion unseen.
	const followedResources = 5
	waitForMetric(t, s, evictions, labels{"cause": "relist"}, followedResources)

	for name, remove := range map[string]func(context.Context, string, metav1.DeleteOptions) error{
		"binding": rbac.ClusterRoleBindings().Delete,
		"role":    rbac.ClusterRoles().Delete,
	} {
		t.Run("a grant, then the loss of its "+name, func(t *testing.T) {
			user := unique("subject")
			question := canUser(user, getPods)
			waitForCached := func(want bool) {
				t.Helper()
				eventually(t, func() error {
					if got := allowed(t, admin.warm(t, question)); got != want {
						return fmt.Errorf("the cache says allowed=%t", got)
					}
					return nil
				})
			}
			waitForCached(false)
			granted := grant(t, shared, user, getPods)
			waitForCached(true)
			before := metric(t, s, evictions, labels{"cause": "rbac"})
			check(t, remove(t.Context(), granted, metav1.DeleteOptions{}))
			waitForCached(false)
			// A repeat of the grant's eviction would also change the answer.
			eventually(t, func() error {
				if metric(t, s, evictions, labels{"cause": "rbac"}) == before {
					return errors.New("the deletion has evicted nothing")
				}
				return nil
			})
		})
	}

	t.Run("a caller that loses its permission", func(t *testing.T) {
		relay := newAccount(t, shared)
		binding := grant(t, shared, relay.user, createTokenReviews)
		c, question := connect(t, s.Endpoint, relay.newToken(t)), tokenReview(runtime.ContentTypeJSON, sam.Token)
		c.warm(t, question)
		check(t, rbac.ClusterRoleBindings().Delete(t.Context(), binding, metav1.DeleteOptions{}))
		c.waitFor(t, http.StatusForbidden, question)
	})
}

func TestServiceAccountDeletionEvictsEarly(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared, longTTL)
	admin := connect(t, s.Endpoint, shared.Admin)
	// Its accounts come and go while the grant, which would flush the cache, stays.
	workload := newAccount(t, shared)
	grant(t, shared, workload.user, createAccessReviews)
	workload.delete(t)

	var (
		itsReview request
		itself    *client
	)
	question := newQuestion()
	undisturbed(t, s, func() error {
		check(t, shared.CreateServiceAccount(t.Context(), workload.namespace, "default"))
		token := workload.newToken(t)
		itsReview, itself = tokenReview(runtime.ContentTypeJSON, token.Token), connect(t, s.Endpoint, token)
		admin.warm(t, itsReview)
		itself.warm(t, question)
		workload.delete(t)
		eventually(t, func() error { return admin.do(t, itsReview).isForwarded(http.StatusCreated) })
		if itself.do(t, question).cached() {
			return errors.New("the deleted account still gets hits")
		}
		return nil
	})
	// The apiserver accepts the token for 10 s more, and the cache must not add to that.
	eventually(t, func() error {
		got := admin.do(t, itsReview)
		check(t, got.isForwarded(http.StatusCreated))
		if authenticated(t, got) {
			return errors.New("the deleted account's token is accepted")
		}
		return nil
	})
	itself.waitFor(t, http.StatusUnauthorized, question)
}

// waitOutFlushes returns once the last repeat of every eviction has passed.
func waitOutFlushes(t *testing.T, seawalls ...*controlplane.Seawall) {
	t.Helper()
	const lastRepeat = 15 * time.Second
	seen, since := -1, time.Now()
	eventually(t, func() error {
		total := 0
		for _, s := range seawalls {
			total += metric(t, s, evictions, nil)
		}
		if total != seen {
			seen, since = total, time.Now()
		}
		if time.Since(since) < lastRepeat+time.Second {
			return errors.New("seawall keeps evicting")
		}
		return nil
	})
}

func TestStaleAnswers(t *testing.T) {
	t.Parallel()
	const ttl = time.Second
	cp := startControlPlane(t, controlplane.Options{StaticTokens: []controlplane.StaticToken{staticToken}})
	neverUp, err := controlplane.FreeAddress()
	check(t, err)
	startStaleFor := func(limit time.Duration) *controlplane.Seawall {
		flags := []string{"--review-cache-ttl=" + ttl.String()}
		if limit > 0 {
			flags = append(flags, "--review-cache-stale-for="+limit.String())
		}
		return startSeawallWith(t, cp, controlplane.SeawallOptions{Flags: flags, Upstreams: []string{cp.Direct().URL, "https://" + neverUp}})
	}
	lasting, brief, unset := startStaleFor(5*time.Minute), startStaleFor(ttl), startStaleFor(0)
	all := []*controlplane.Seawall{lasting, brief, unset}
	waitOutFlushes(t, all...)

	questions := []request{tokenReview(runtime.ContentTypeProtobuf, sam.Token), newQuestion()}
	var answers []response
	for _, question := range questions {
		answers = append(answers, connect(t, cp.Direct(), cp.Admin).expect(t, http.StatusCreated, question))
		for _, s := range all {
			connect(t, s.Endpoint, cp.Admin).expect(t, http.StatusCreated, question)
		}
	}
	admin := connect(t, lasting.Endpoint, cp.Admin)
	time.Sleep(ttl)
	waitForMetric(t, lasting, "seawall_upstream_ready", labels{"upstream": neverUp}, 0)
	waitForMetric(t, lasting, "seawall_upstream_ready", labels{"upstream": strings.TrimPrefix(cp.Direct().URL, "https://")}, 1)
	for _, question := range questions {
		if err := admin.do(t, question).isForwarded(http.StatusCreated); err != nil {
			t.Fatalf("with one upstream up: %v", err)
		}
	}

	cp.APIServers[0].Kill()
	time.Sleep(2 * ttl)
	for _, s := range all {
		waitForMetric(t, s, "seawall_upstream_ready", nil, 0)
	}
	unavailable := func(c *client, r request) error { return c.do(t, r).isForwarded(http.StatusServiceUnavailable) }
	for n, question := range questions {
		got := admin.do(t, question)
		check(t, cmp.Or(got.isHit(), sameReview(t, got, answers[n])))
		for name, c := range map[string]*client{
			"without the flag":  connect(t, unset.Endpoint, cp.Admin),
			"past its limit":    connect(t, brief.Endpoint, cp.Admin),
			"to another caller": connect(t, lasting.Endpoint, newUser(t, cp, "alice")),
		} {
			if err := unavailable(c, question); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
	check(t, unavailable(admin, newQuestion()))
	for s, want := range map[*controlplane.Seawall]int{lasting: len(questions), brief: 0, unset: 0} {
		waitForMetric(t, s, "seawall_review_requests_total", labels{"result": "stale"}, want)
		// Its own health must not follow the upstreams'.
		check(t, s.Ready(t.Context()))
	}
}
