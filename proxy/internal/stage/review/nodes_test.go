package review

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// scrape has each node ask about subject and itself, and counts the allows.
func (r *rig) scrape(nodes int, subject string) (allows int) {
	results := make([]bool, nodes)
	together(nodes, func(i int) {
		review := aboutNode(subject, fmt.Sprint(i))
		review.Spec.Extra = map[string]authorizationv1.ExtraValue{serviceaccount.PodNameKey: {fmt.Sprint("pod-", i)}}
		results[i] = allowed(r.ask(stagetest.Node(fmt.Sprint(i)), review))
	})
	for _, ok := range results {
		if ok {
			allows++
		}
	}
	return allows
}

func TestOneAnswerForAllNodes(t *testing.T) {
	const nodes = 20
	for _, tt := range []struct {
		name, subject string
		share         bool
		allows        int
		calls         int32
	}{
		{"a general grant", "scraper", true, nodes, 2},
		{"a grant for one node", "only-3", true, 1, 2 + nodes},
		{"a grant for the empty name", "only-", true, 0, 2 + nodes},
		{"an allow that is not RBAC's", "by-node-authorizer", true, nodes, 2 + nodes},
		{"an evaluation error", "unlucky", true, 0, 2 + nodes},
		{"not asked for", "scraper", false, nodes, nodes},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, Config{}, tt.share)
				if got := r.scrape(nodes, tt.subject); got != tt.allows {
					t.Errorf("%d allowed, want %d", got, tt.allows)
				}
				r.wantCalls(t, tt.calls)
			})
		})
	}
}

func TestGateClosesForAWebhookOrAnUncheckedUpstream(t *testing.T) {
	for name, tt := range map[string]struct {
		spoil  func(*rig)
		within time.Duration
	}{
		"webhook":   {func(r *rig) { r.webhook.Store(true) }, checkInterval},
		"unchecked": {func(r *rig) { r.down.Store(true) }, checkLifetime},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, Config{}, true)
				r.scrape(5, "scraper")
				tt.spoil(r)
				time.Sleep(tt.within)
				r.calls.Store(0)
				r.scrape(5, "scraper")
				r.wantCalls(t, 5)
			})
		})
	}
}

func TestNodePermissionNeedsAFreshCredential(t *testing.T) {
	for _, tt := range []struct {
		name      string
		by        exchange.Method
		confirmed time.Duration
		calls     int32
	}{
		{"a certificate", exchange.Certificate, time.Hour, 0},
		{"a token just looked up", exchange.Token, time.Second, 0},
		{"a token only remembered", exchange.Token, ttl, 1},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, Config{}, true)
				r.ask(stagetest.Node("first"), aboutToken("t"))
				r.calls.Store(0)
				node := stagetest.Node("second")
				node.By, node.Confirmed = tt.by, time.Now().Add(-tt.confirmed)
				r.ask(node, aboutToken("t"))
				r.wantCalls(t, tt.calls)
				if got := r.ask(stagetest.User("outsider"), aboutToken("t")).Code; got != 403 {
					t.Errorf("a caller that is no node got %d", got)
				}
			})
		})
	}
}
