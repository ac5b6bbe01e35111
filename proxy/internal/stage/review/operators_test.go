package review

import (
	"encoding/base64"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestReviewsAboutABlockedSubjectAreRefusedNotDenied(t *testing.T) {
	const account = "system:serviceaccount:monitoring:scraper"
	claiming := aboutToken("h." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"`+account+`"}`)) + ".s")
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{}, false)
		r.ask(relay, aboutToken("opaque"))
		r.config.Blocks = blockedUser("scraper")
		if cached, access := r.ask(relay, aboutToken("opaque")), r.ask(relay, aboutNode("scraper", "n")); cached.Code != http.StatusTooManyRequests || access.Code != http.StatusTooManyRequests {
			t.Errorf("about its token: %d, about its access: %d", cached.Code, access.Code)
		}
		r.config.Blocks = blockedUser(account)
		r.SetLifetimes(Lifetimes{})
		if unseen, other := r.ask(relay, claiming), r.ask(relay, aboutNode("other", "n")); unseen.Code != http.StatusTooManyRequests || other.Code != http.StatusCreated {
			t.Errorf("with the cache off, about a new token: %d, about another: %d", unseen.Code, other.Code)
		}
		r.wantCalls(t, 2)
	})
}

func TestAFlushOrNewLifetimesEvictEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, review := newRig(t, Config{}, false), aboutToken("t")
		go r.ask(relay, review)
		synctest.Wait()
		r.Flush()
		time.Sleep(latency)
		r.ask(relay, review)
		r.wantCalls(t, 2)

		r.SetLifetimes(Lifetimes{TTL: time.Hour})
		time.Sleep(lastRepeat + time.Second)
		r.ask(relay, review)
		r.SetLifetimes(Lifetimes{TTL: time.Hour})
		time.Sleep(time.Hour / 2)
		r.ask(relay, review)
		r.wantCalls(t, 3)
	})
}

func TestAFollowerThatIsBlockedWhileItWaitsIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{}, false)
		leader, follower := stagetest.Node("a"), stagetest.Node("b")
		r.ask(leader, aboutToken("first"))
		r.ask(follower, aboutToken("first"))
		r.config.Blocks = blockedUser(follower.User.Name) // as if it had passed the chain's check just before
		go r.ask(leader, aboutToken("second"))
		synctest.Wait()
		if got := r.ask(follower, aboutToken("second")); got.Code != http.StatusTooManyRequests {
			t.Errorf("the follower got %d", got.Code)
		}
		r.wantCalls(t, 3)
	})
}

func TestACallerThatIsBlockedWhileItWaitsGetsNoStaleAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, review := newRig(t, Config{Lifetimes: Lifetimes{StaleFor: time.Hour}}, false), aboutToken(expiringIn(time.Hour))
		r.ask(relay, review)
		time.Sleep(ttl)
		r.config.Blocks = blockedUser(relay.User.Name)
		time.AfterFunc(latency/2, func() { r.down.Store(true) })
		req := request(relay, review)
		req.Header.Set("Fail", "1")
		if got := r.send(req).Code; got != http.StatusTooManyRequests {
			t.Errorf("got %d", got)
		}
	})
}

func TestAPermissionCoversOnlyThePlainReviewThatEarnedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, Config{Lifetimes: Lifetimes{StaleFor: time.Hour}}, false)
		earned, impersonating, inANamespace := request(relay, aboutToken("b")), request(relay, aboutToken("b")), request(relay, aboutToken("b"))
		impersonating.Header.Set("Impersonate-User", "other")
		inANamespace.URL.Path = "/apis/authentication.k8s.io/v1/namespaces/a/tokenreviews"
		before := r.HasPermission(earned)
		r.ask(relay, aboutToken("a"))
		if before || !r.HasPermission(earned) || r.HasPermission(impersonating) || r.HasPermission(inANamespace) || r.HasPermission(request(relay, aboutNode("s", "n"))) {
			t.Error("the wrong requests have a pass")
		}
		time.Sleep(2 * ttl)
		lapsed := !r.HasPermission(earned)
		if r.down.Store(true); !lapsed || !r.HasPermission(earned) {
			t.Errorf("past its TTL it has lapsed: %v; in an outage it holds: %v", lapsed, r.HasPermission(earned))
		}
	})
}
