package rules

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const brake, deleteNode = "remediation-brake.yaml", "DELETE /api/v1/nodes/n"

func TestACallerWithNoRightsCannotSpendASharedBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).example(brake)
		r.forbidding = true
		for _, leavesWhileQueued := range []bool{true, false} {
			ctx, leave := context.WithCancel(t.Context())
			stagetest.Serve(r.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
				if !leavesWhileQueued {
					req.Sending()
				}
				leave()
				if synctest.Wait(); req.Context().Err() == nil && !req.URL.Query().Has("timeout") {
					req.Responded(&http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody})
				}
			}), stagetest.Request(agent, deleteNode+"?timeout=1ns").WithContext(ctx))
		}
		r.forbidding = false
		if got := r.admitted(controller, deleteNode, 0, http.StatusOK); got != 5 {
			t.Errorf("%d deletes are left, want all 5", got)
		}
	})
}

func TestAForbiddenRequestHoldsNothingWhileItRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).example(brake)
		r.forbidding = true
		for i := range 12 {
			go stagetest.Serve(r.Wrap(func(w http.ResponseWriter, req *exchange.Request) {
				time.Sleep(time.Second)
				stagetest.Answer(http.StatusInternalServerError)(w, req)
			}), stagetest.Request(stagetest.User(fmt.Sprint("stranger-", i)), deleteNode))
		}
		synctest.Wait()
		r.forbidding = false
		if got := r.admitted(controller, deleteNode, 0, http.StatusOK); got != 5 {
			t.Errorf("%d deletes are left, want all 5", got)
		}
		time.Sleep(time.Second)
	})
}

// As just after a grant, or for a kind of impersonation that seawall does not know.
func TestWhatIsServedThoughForeseenAsForbiddenStillPays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t).example(brake)
		r.forbidding = true
		var served atomic.Int32
		var all sync.WaitGroup
		for range 50 {
			ctx, leave := context.WithCancel(t.Context())
			all.Go(func() {
				stagetest.Serve(r.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
					req.Sending()
					leave()
					time.Sleep(10 * time.Millisecond)
					served.Add(1)
					if req.Context().Err() == nil {
						req.Responded(&http.Response{StatusCode: http.StatusOK, Body: http.NoBody})
					}
				}), stagetest.Request(controller, deleteNode).WithContext(ctx))
			})
		}
		if all.Wait(); served.Load() != 5 {
			t.Errorf("%d deletes were served, want 5", served.Load())
		}
	})
}

func TestARequestThatWasNeverSentIsRefunded(t *testing.T) {
	for _, per := range []string{"client", "workload", "rule"} {
		r := newRig(t).rules(`{name: r, match: {}, limit: {requests: 5, every: 720h, per: ` + per + `}}`)
		for range 10 {
			stagetest.Serve(r.Wrap(status.TooManyRequests("queue-timeout", "").Write), stagetest.Request(agent, deleteNode))
			stagetest.Serve(r.Wrap(func(w http.ResponseWriter, req *exchange.Request) {
				req.Sending()
				req.Unsent()
				status.Unavailable("upstream-down", "").Write(w, req)
			}), stagetest.Request(agent, deleteNode))
		}
		if got := r.admitted(agent, deleteNode, 0, http.StatusBadGateway); got != 5 {
			t.Errorf("per %s: %d were admitted that may have arrived, want 5", per, got)
		}
	}
}

func TestWithNoVerdictARequestIsRefusedAndSpendsNothing(t *testing.T) {
	r := newRig(t).example(brake)
	answering := r.authorized
	r.authorized = func(*exchange.Request) (bool, *status.Refusal) { return false, status.Unavailable("no-verdict", "") }
	refused := r.admitted(controller, deleteNode, 0, http.StatusOK)
	r.authorized = answering
	if later := r.admitted(controller, deleteNode, 0, http.StatusOK); refused != 0 || later != 5 {
		t.Errorf("%d were admitted with no verdict, and %d later", refused, later)
	}
}

func TestAnObservedLimitAsksNothingAndCountsOnlyWhatWasServed(t *testing.T) {
	r := newRig(t).rules(`{name: r, observe: true, match: {}, limit: {per: rule, requests: 1, every: 720h}}`)
	r.authorized = nil
	r.admitted(agent, deleteNode, 0, http.StatusInternalServerError)
	for i, want := range []exchange.Reason{"", "rule-limit"} {
		req := stagetest.Request(agent, deleteNode)
		if code := r.send(req); code != http.StatusOK || req.ObservedRule.Reason != want {
			t.Errorf("request %d got %d, and the rule said %v", i, code, req.ObservedRule)
		}
	}
}
