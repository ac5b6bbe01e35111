package admission

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/keeper"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestOnlyAFirstLoadOutsideAStormIsHeldPastTheQueueTimeout(t *testing.T) {
	for name, tt := range map[string]struct {
		busyFor time.Duration
		adjust  func(*exchange.Request)
		ends    time.Duration
		refusal exchange.Reason
	}{
		"first":        {30 * time.Second, func(*exchange.Request) {}, 30 * time.Second, ""},
		"a later page": {30 * time.Second, func(r *exchange.Request) { r.Load.Rank = exchange.Continuation }, 30 * time.Second, ""},
		"not for ever": {time.Minute, func(*exchange.Request) {}, 48 * time.Second, "queue-timeout"},
		"repeat":       {time.Minute, func(r *exchange.Request) { r.Load.Rank = exchange.Repeat }, 4 * time.Second, "queue-timeout"},
		"storming":     {time.Minute, func(r *exchange.Request) { r.Storming = true }, 4 * time.Second, "storm"},
		"named meanwhile": {time.Minute, func(r *exchange.Request) {
			r.Load.Stays = func(r *exchange.Request) bool {
				r.Storming = time.Since(r.Arrived) > 5*time.Second
				return !r.Storming
			}
		}, 8 * time.Second, "storm"},
	} {
		for _, atKeeper := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				c, start := newController(oneSeat{busy: true}), time.Now()
				c.config.Queue.FirstLoadWait = 50 * time.Second
				if atKeeper {
					c.config.Keepers = keptBy(func(keeper.Claim) (keeper.Grant, error) {
						if time.Sleep(min(c.config.Queue.MaxWait, tt.busyFor-time.Since(start))); time.Since(start) < tt.busyFor {
							return keeper.Grant{}, fairqueue.ErrTimeout
						}
						return keeper.Grant{Release: func() {}}, nil
					})
				} else {
					go stagetest.Serve(c.Wrap(taking(tt.busyFor)), stagetest.Priced(agent(0), allPods, listTime))
					synctest.Wait()
				}
				req := stagetest.Priced(agent(1), allPods, listTime)
				tt.adjust(req)
				got := stagetest.Serve(c.Wrap(taking(0)), req)
				if waited := time.Since(start); waited != tt.ends || req.Refusal != tt.refusal || (got.Code == http.StatusOK) != (tt.refusal == "") {
					t.Errorf("%s, at the keeper %v: %d %q after %v", name, atKeeper, got.Code, req.Refusal, waited)
				}
				time.Sleep(tt.busyFor)
			})
		}
	}
}
