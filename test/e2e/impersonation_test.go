package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
)

func TestAnAccessProxysLoopingUserIsThrottledAlone(t *testing.T) {
	// No token returns to the bucket within the test, so the counts are exact.
	const burst = 100
	s := startSeawall(t, shared, "--client-qps=0.001", fmt.Sprint("--client-burst=", burst))
	accessProxy := newAccount(t, shared)
	grant(t, shared, accessProxy.user, authorizationv1.ResourceAttributes{Verb: "impersonate", Resource: "users"})
	c := connect(t, s.Endpoint, accessProxy.newPodToken(t))
	as := func(user string) request { return get("/version").with("Impersonate-User", user) }
	served := func(times int, user func() string) (n int) {
		for range times {
			if c.do(t, as(user())).code == http.StatusOK {
				n++
			}
		}
		return n
	}

	looper := served(2*burst, func() string { return "looper" })
	if got := c.expect(t, http.StatusTooManyRequests, as("looper")); !strings.Contains(string(got.body), "looper") {
		t.Errorf("the refusal does not name the user: %s", got)
	}
	other := served(10, func() string { return "other" })
	madeUp := served(burst, func() string { return unique("made-up") })
	if other != 10 || looper+other+madeUp != burst {
		t.Errorf("served %d for the looper, %d of 10 for another and %d for made-up names; want %d in all", looper, other, madeUp, burst)
	}
}
