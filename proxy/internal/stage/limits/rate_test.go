package limits

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/chain"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestOnlyTheLoopingClientIsThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handler := chain.Stage{Name: "limits", Check: newRates(10, 20, 100, time.Now).take}.Wrap(stagetest.Answer(http.StatusOK))
		admitted := func(caller *exchange.Caller, level exchange.Level, line string) (n int) {
			for range 300 {
				req := stagetest.Request(caller, line)
				req.Level, req.CallerLevel = level, level
				if stagetest.Serve(handler, req).Code == http.StatusOK {
					n++
				}
			}
			return n
		}
		looper, node := stagetest.Pod("telemetry", "agent", "a"), stagetest.Node("n")
		for _, step := range []struct {
			name   string
			pause  time.Duration
			caller *exchange.Caller
			level  exchange.Level
			line   string
			want   int
		}{
			{"a burst", 0, looper, exchange.Workloads, "GET /api", 20},
			{"the refill", time.Second, looper, exchange.Workloads, "GET /api", 10},
			{"its probes", 0, looper, exchange.Workloads, "GET /livez", 20},
			{"its sibling", 0, stagetest.Pod("telemetry", "agent", "b"), exchange.Workloads, "GET /api", 20},
			{"a node", 0, node, exchange.ControlPlane, "GET /api", 20},
			{"that node's leases", 0, node, exchange.Heartbeats, "GET /api", 20},
			{"a controller", 0, stagetest.User("system:kube-scheduler"), exchange.ControlPlane, "GET /api", 200},
			{"break-glass", 0, stagetest.User("on-call"), exchange.BreakGlass, "GET /api", 300},
		} {
			time.Sleep(step.pause)
			if got := admitted(step.caller, step.level, step.line); got != step.want {
				t.Errorf("%s: %d admitted, want %d", step.name, got, step.want)
			}
		}
	})
}

func TestWithoutARateOnlyHeartbeatsHaveOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const burst, sent = 20, 1000
		limiter := newRates(0, burst, 100, time.Now)
		for level, want := range map[exchange.Level]int{exchange.Heartbeats: burst, exchange.ControlPlane: sent, exchange.Workloads: sent} {
			admitted := 0
			for range sent {
				req := stagetest.Request(stagetest.Node("n"), "GET /api")
				if req.Level = level; limiter.take(req) == nil {
					admitted++
				}
			}
			if admitted != want {
				t.Errorf("%s: %d admitted, want %d", level, admitted, want)
			}
		}
	})
}
