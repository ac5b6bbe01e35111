package admission

import (
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	getObject = "GET /api/v1/namespaces/a/configmaps/c"
	writePod  = "PATCH /api/v1/namespaces/a/pods/p"
)

// A crowd is many requests sent at once.
type crowd struct {
	all                   sync.WaitGroup
	mu                    sync.Mutex
	inFlight, peak, taken int
	start, end            time.Time
}

func (c *Controller) sendAll(n int, requestOf func(int) *exchange.Request, upstream exchange.Handler) *crowd {
	sent := &crowd{start: time.Now()}
	count := func(change int) {
		sent.mu.Lock()
		defer sent.mu.Unlock()
		sent.inFlight += change
		sent.peak, sent.taken, sent.end = max(sent.peak, sent.inFlight), sent.taken+max(change, 0), time.Now()
	}
	for i := range n {
		sent.all.Go(func() {
			stagetest.Serve(c.Wrap(func(w http.ResponseWriter, req *exchange.Request) {
				count(1)
				upstream(w, req)
				count(-1)
				if req.Load != nil {
					req.Load.Delivered(exchange.Delivery{Complete: true})
				}
			}), requestOf(i))
		})
	}
	synctest.Wait()
	return sent
}

func (c *crowd) took() time.Duration {
	c.all.Wait()
	return c.end.Sub(c.start)
}

func agentsAsking(line string, cost time.Duration) func(int) *exchange.Request {
	return func(i int) *exchange.Request { return stagetest.Priced(agent(i), line, cost) }
}

func TestWorkInFlightIsBoundedByItsPrice(t *testing.T) {
	for cost, want := range map[time.Duration]int{exchange.LightCost: 75, 2 * time.Millisecond: 19, 10 * time.Millisecond: 4} {
		for _, line := range []string{getObject, writePod} {
			synctest.Test(t, func(t *testing.T) {
				c := newController(oneSeat{busy: true})
				storm := c.sendAll(200, agentsAsking(line, cost), taking(20*time.Millisecond))
				for _, caller := range []*exchange.Caller{stagetest.Node("n"), stagetest.User("operator"), stagetest.Pod("a", "other", "p")} {
					if waited := c.wait(t, stagetest.Priced(caller, line, cost)); waited != 0 {
						t.Errorf("%s waited %v", caller.User.Name, waited)
					}
				}
				if storm.took(); storm.peak != want || storm.taken != 200 {
					t.Errorf("%s at %v: %d of 200 served, %d at once, want %d", line, cost, storm.taken, storm.peak, want)
				}
			})
		}
	}
}

func TestARequestThatOnlyWaitsStopsCountingAsWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newController(oneSeat{})
		behindAWebhook := c.sendAll(19, agentsAsking(writePod, 2*time.Millisecond), taking(10*time.Second))
		if waited := c.wait(t, stagetest.Priced(agent(0), getObject, 0)); waited != workTime {
			t.Errorf("the same account's read waited %v", waited)
		}
		behindAWebhook.took()
	})
}

func TestAWriterIsPacedByTheWatchersThatItWakes(t *testing.T) {
	for name, tt := range map[string]struct {
		caller *exchange.Caller
		level  exchange.Level
		code   int
		took   time.Duration
	}{
		"a workload":        {agent(0), exchange.Workloads, http.StatusOK, 9 * workTime},
		"the control plane": {stagetest.Node("n"), exchange.ControlPlane, http.StatusOK, 9 * workTime},
		"one that hangs up": {agent(0), exchange.Workloads, 0, 0},
		"a forbidden one":   {agent(0), exchange.Workloads, http.StatusForbidden, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newController(oneSeat{busy: true})
			writes := c.sendAll(40, func(int) *exchange.Request {
				req := stagetest.Priced(tt.caller, writePod, 0)
				req.Level, req.Price.Events = tt.level, budget/5
				return req
			}, func(_ http.ResponseWriter, req *exchange.Request) { req.Status = tt.code })
			if waited := c.wait(t, stagetest.Priced(tt.caller, "POST /api/v1/namespaces/a/events", 0)); waited != 0 {
				t.Errorf("%s: a write that nobody watches waited %v", name, waited)
			}
			if took := writes.took(); took != tt.took || writes.taken != 40 {
				t.Errorf("%s: %d writes took %v, want %v", name, writes.taken, took, tt.took)
			}
		})
	}
}
