package storm

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestAFleetThatIsNeverServedCanBeAStorm(t *testing.T) {
	ownAccount := func(i int) sender { return sender{caller: stagetest.Pod("telemetry", fmt.Sprint("agent-", i), "p")} }
	const left = 0
	for name, c := range map[string]struct {
		clientOf func(int) sender
		after    time.Duration
		code     int
		storms   int
	}{
		"it times out":                          {sharedAccount, time.Minute, http.StatusGatewayTimeout, 1},
		"its accounts time out":                 {ownAccount, time.Minute, http.StatusGatewayTimeout, 1},
		"its accounts ask for a short timeout":  {ownAccount, time.Millisecond, http.StatusGatewayTimeout, 0},
		"it gives up":                           {sharedAccount, time.Second, left, 1},
		"the apiserver is starting":             {sharedAccount, time.Millisecond, http.StatusServiceUnavailable, 0},
		"the apiserver's queue turns it away":   {sharedAccount, 5 * time.Second, http.StatusTooManyRequests, 0},
		"strangers hang up before they get 403": {ownAccount, time.Millisecond, left, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				apiserver := r.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
					if req.Sending(); r.sleep(c.after) && c.code != left {
						req.Responded(&http.Response{StatusCode: c.code})
					}
				})
				for i := range 7 * 20 {
					r.clients.Go(func() { stagetest.Serve(apiserver, c.clientOf(i%20).request(list)) })
					time.Sleep(500 * time.Millisecond)
				}
				if got := r.storms(); got != c.storms {
					t.Errorf("there are %d storms, want %d", got, c.storms)
				}
			})
		})
	}
}
