package usage

import (
	"context"
	"net/http"
	"testing"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestEachRequestHasOneResult(t *testing.T) {
	served := func(before func(*exchange.Request)) exchange.Handler {
		return func(w http.ResponseWriter, req *exchange.Request) {
			before(req)
			req.Sending()
			stagetest.Answer(http.StatusOK)(w, req)
		}
	}
	observed := func(measures ...exchange.Reason) exchange.Handler {
		return served(func(req *exchange.Request) { req.Spared, req.Rule = measures, "pace" })
	}
	for name, c := range map[string]struct {
		handler exchange.Handler
		left    bool
		want    exchange.Result
	}{
		"forwarded":    {handler: served(func(req *exchange.Request) { req.Waited(time.Millisecond, "queue-reads") })},
		"delayed":      {handler: served(func(req *exchange.Request) { req.Waited(time.Second, "queue-reads") }), want: exchange.Result{Ending: exchange.WasDelayed, Reason: "queue-reads"}},
		"cached":       {handler: served(func(req *exchange.Request) { req.Cached = true }), want: exchange.Result{Ending: exchange.WasCached}},
		"mirrored":     {handler: func(_ http.ResponseWriter, req *exchange.Request) { req.Mirroring() }, want: exchange.Result{Ending: exchange.WasMirrored}},
		"refused":      {handler: status.TooManyRequests("storm", "").Write, want: exchange.Result{Ending: exchange.WasRefused, Reason: "storm"}},
		"left":         {handler: status.TooManyRequests("storm", "").Write, left: true, want: exchange.Result{Ending: exchange.WasAbandoned}},
		"would refuse": {handler: observed(exchange.DemoteStorm, "rule-limit"), want: exchange.Result{Ending: exchange.WouldRefuse, Reason: "rule-limit", Rule: "pace"}},
		"would cache":  {handler: observed(exchange.CacheReview), want: exchange.Result{Ending: exchange.WouldCache}},
		// Under --observe a storm fills every pool, which says nothing of a bystander.
		"a full pool": {handler: observed("queue-reads")},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			if c.left {
				leave()
			}
			table := New(clientUses, time.Now)
			stagetest.Serve(table.Wrap(c.handler), stagetest.Request(pod(0), "GET /api/v1/namespaces/a/pods/p").WithContext(ctx))
			totals, _ := table.Drain()
			if len(totals) != 1 || len(totals[0].Counts) != 1 || totals[0].Counts[0].Result != c.want || totals[0].Counts[0].Requests != 1 {
				t.Errorf("got %+v, want one request with %+v", totals, c.want)
			}
			if again, _ := table.Drain(); len(again) != 0 {
				t.Errorf("it was drained twice: %+v", again)
			}
		})
	}
}

func TestOnlySingleSmallObjectsAreLight(t *testing.T) {
	for line, want := range map[string]uint64{
		"GET /api/v1/namespaces/a/pods/p": 1, "DELETE /api/v1/namespaces/a/pods/p": 1,
		"DELETE /api/v1/namespaces/a/pods": 0, "GET /api/v1/namespaces/a/pods/p/log": 0,
	} {
		table := New(clientUses, time.Now)
		stagetest.Serve(table.Wrap(stagetest.Answer(http.StatusServiceUnavailable)), stagetest.Request(pod(0), line))
		if _, light := table.Drain(); light.Failed != want {
			t.Errorf("%s counts as %d light requests", line, light.Failed)
		}
	}
}
