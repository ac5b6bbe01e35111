package e2e

import (
	"errors"
	"io"
	"net/http"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

var watchConfigMaps = authorizationv1.ResourceAttributes{Verb: "watch", Resource: "configmaps"}

// inEveryMode runs a test of what --observe must not change.
func inEveryMode(t *testing.T, test func(t *testing.T, mode string)) {
	for _, mode := range []string{"--observe=false", "--observe"} {
		t.Run(mode, func(t *testing.T) { test(t, mode) })
	}
}

func TestBlockEndsOnlyItsTargetsWatches(t *testing.T) {
	t.Parallel()
	inEveryMode(t, testBlockEndsWatches)
}

func testBlockEndsWatches(t *testing.T, mode string) {
	s := startSeawall(t, shared, mode)
	operator, offender := newCLI(s), newAccount(t, shared)
	grant(t, shared, offender.user, watchConfigMaps)
	path, id := configMapsPath(offender.namespace)+"?watch=true", offender.newPodToken(t)
	bystander, watches := connect(t, s.Endpoint, shared.Admin).watch(t, path), map[protocol]openWatch{}
	for _, p := range protocols {
		watches[p] = connectOver(t, p, s.Endpoint, id).watch(t, path)
	}
	block := "block serviceaccount " + offender.target() + " --reason too-many-watches"

	if impact := query(t, operator, block+" --dry-run", new(policyv1.AddBlockResponse)).GetImpact(); impact.GetClients() != 1 || impact.GetWatches() != 2 || impact.GetObserving() {
		t.Errorf("the preview is %v, want one client with two watches", impact)
	}
	createConfigMap(t, shared, offender.namespace, "before", "")
	bystander.expectAdded(t, "before")
	for _, watch := range watches {
		watch.expectAdded(t, "before")
	}

	operator.run(t, block)
	for p, watch := range watches {
		if event, err := watch.next(); !errors.Is(err, io.EOF) {
			t.Errorf("over %s the watch gave %q, %v; want a clean end", p, event.Type, err)
		}
	}
	again := connect(t, s.Endpoint, id)
	check(t, again.do(t, get(path)).isToldToWait("too-many-watches"))
	createConfigMap(t, shared, offender.namespace, "after", "")
	bystander.expectAdded(t, "after")

	operator.run(t, "unblock serviceaccount "+offender.target())
	again.expect(t, http.StatusOK, discovery)
}

func TestBlockExpiresByItself(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	operator, offender := newCLI(s), newAccount(t, shared)
	c := connect(t, s.Endpoint, offender.newToken(t))
	c.expect(t, http.StatusOK, discovery)

	block := query(t, operator, "block namespace "+offender.namespace+" --for 2s --reason briefly", new(policyv1.AddBlockResponse)).GetBlock()
	c.waitFor(t, http.StatusOK, discovery)
	if early := time.Until(block.GetExpireTime().AsTime()); early > 0 {
		t.Errorf("it was served %v before the block's end", early)
	}
	if left := operator.blocks(t); len(left) != 0 {
		t.Errorf("still listed: %v", left)
	}
}

func TestReviewsAboutABlockedScraperGet429(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared, longTTL)
	operator, scraper, other := newCLI(s), newAccount(t, shared), newAccount(t, shared)
	kubelet := connect(t, s.Endpoint, newKubelet(t, shared, unique("node")))
	newReviews := func(about account) []request {
		return []request{tokenReview(runtime.ContentTypeProtobuf, about.newPodToken(t).Token), canUser(about.user, nodeMetrics(unique("node")))}
	}
	cached, uncached := newReviews(scraper), newReviews(scraper)
	for _, review := range cached {
		kubelet.warm(t, review)
	}

	operator.run(t, "block serviceaccount "+scraper.target()+" --reason scrapes-too-often")
	for _, review := range append(cached, uncached...) {
		// In JSON, so that the refusal can be read.
		review.header = review.header.Clone()
		review.header.Set("Accept", runtime.ContentTypeJSON)
		if err := kubelet.do(t, review).isToldToWait("is blocked"); err != nil {
			t.Errorf("%s: %v", review.path, err)
		}
	}
	for _, review := range newReviews(other) {
		kubelet.expect(t, http.StatusCreated, review)
	}

	operator.run(t, "unblock serviceaccount "+scraper.target())
	if !authenticated(t, kubelet.expect(t, http.StatusCreated, uncached[0])) {
		t.Error("the block left a denial behind")
	}
}

func TestBlockingWhatTheClusterNeedsTakesForce(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	operator := newCLI(s)
	// Seawall has yet to see any of these.
	for _, target := range []string{"group system:nodes", "user system:node:worker-1", "user system:kube-scheduler", "namespace kube-system", "user *"} {
		operator.expectFailure(t, "block "+target+" --reason mistake", "--force")
	}
	if got := operator.blocks(t); len(got) != 0 {
		t.Fatalf("blocked without force: %v", got)
	}

	name := unique("agent")
	check(t, shared.CreateServiceAccount(t.Context(), metav1.NamespaceSystem, name))
	token, err := shared.ServiceAccountToken(t.Context(), metav1.NamespaceSystem, name)
	check(t, err)
	operator.run(t, "block serviceaccount kube-system/"+name+" --reason only-an-agent")
	check(t, connect(t, s.Endpoint, token).do(t, discovery).isToldToWait("only-an-agent"))

	node := connect(t, s.Endpoint, newKubelet(t, shared, unique("node")))
	controller := connect(t, s.Endpoint, newUser(t, shared, "system:serviceaccount:kube-system:node-controller"))
	for target, c := range map[string]*client{"group system:nodes": node, "namespace kube-system": controller} {
		c.expect(t, http.StatusOK, discovery)
		operator.run(t, "block "+target+" --force --reason reboot-loop")
		check(t, c.do(t, discovery).isToldToWait("reboot-loop"))
	}
}

func TestBreakGlassPassesABlockOfEveryone(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared, "--break-glass-users="+staticToken.User)
	newCLI(s).run(t, "block user * --force --reason everyone-out")
	check(t, connect(t, s.Endpoint, shared.Admin).do(t, discovery).isToldToWait("everyone-out"))
	connect(t, s.Endpoint, newUser(t, shared, "on-call", "seawall:break-glass")).expect(t, http.StatusOK, discovery)
	connect(t, s.Endpoint, sam).expect(t, http.StatusOK, discovery)
}
