package e2e

import (
	"net/http"
	"testing"
	"time"
)

func TestPolicySetsTheCacheTTL(t *testing.T) {
	s := startSeawall(t, shared, "--review-cache-ttl=0")
	operator, admin, question := newCLI(s), connect(t, s.Endpoint, shared.Admin), newQuestion()
	expectOff := func() {
		t.Helper()
		for range 3 {
			check(t, admin.do(t, question).isForwarded(http.StatusCreated))
		}
	}
	expectOff()
	operator.apply(t, "reviewCache: {ttl: 5m}")
	admin.warm(t, question)

	operator.apply(t, "reviewCache: {ttl: 500ms}")
	admin.warm(t, question)
	time.Sleep(500 * time.Millisecond)
	check(t, admin.do(t, question).isForwarded(http.StatusCreated))

	operator.apply(t, "rules: []") // the flag holds again
	expectOff()
}

func TestCacheFlushForgetsReviewsAndTokens(t *testing.T) {
	s := startSeawall(t, shared, longTTL)
	operator, admin, byToken := newCLI(s), connect(t, s.Endpoint, shared.Admin), connect(t, s.Endpoint, sam)
	byToken.expect(t, http.StatusOK, discovery)
	// More than once, since a flush of seawall's own could stand in for one of these.
	for range 3 {
		question := newQuestion()
		admin.warm(t, question)
		lookups := metric(t, s, tokenLookups, nil)
		operator.run(t, "cache flush")
		check(t, admin.do(t, question).isForwarded(http.StatusCreated))
		byToken.expect(t, http.StatusOK, discovery)
		if got := metric(t, s, tokenLookups, nil) - lookups; got != 1 {
			t.Errorf("%d token lookups after a flush, want 1", got)
		}
	}
}
