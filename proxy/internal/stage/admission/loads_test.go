package admission

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/keeper"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestHeavyLoadsShareASeatWithinTheirTolerance(t *testing.T) {
	const ms = time.Millisecond
	for name, tt := range map[string]struct {
		cost   time.Duration
		change func(*exchange.Request)
		atOnce int
	}{
		"first loads":         {26 * ms, func(*exchange.Request) {}, 10},
		"repeats":             {13 * ms, func(r *exchange.Request) { r.Load.Rank = exchange.Repeat }, 2},
		"a storm's first":     {13 * ms, func(r *exchange.Request) { r.Storming = true }, 2},
		"large first loads":   {wholeSeatCost, func(*exchange.Request) {}, 1},
		"pages of large ones": {13 * ms, func(r *exchange.Request) { r.Load.Whole = wholeSeatCost }, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			loads := newController(oneSeat{}).sendAll(20, func(i int) *exchange.Request {
				req := stagetest.Priced(agent(i), allPods, tt.cost)
				tt.change(req)
				return req
			}, taking(100*ms))
			if loads.took(); loads.peak != tt.atOnce {
				t.Errorf("%s: %d at once, want %d", name, loads.peak, tt.atOnce)
			}
		})
	}
}

// unmeasured returns a load that is probably light, until it is known to cost *known.
func unmeasured(line string, known *atomic.Int64) *exchange.Request {
	req := stagetest.Priced(agent(0), line, 0)
	req.Load.Cost = func() time.Duration { return time.Duration(known.Load()) }
	req.Load.Guess = func() (time.Duration, bool) { return exchange.LightCost, known.Load() == 0 }
	return req
}

func TestUnmeasuredLoadsOfManyNamespacesRunTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newController(oneSeat{})
		loads := c.sendAll(50, func(i int) *exchange.Request {
			return unmeasured(fmt.Sprintf("GET /api/v1/namespaces/app-%d/pods", i), new(atomic.Int64))
		}, taking(100*time.Millisecond))
		if took := loads.took(); took != 100*time.Millisecond || len(c.scouts.out) != 0 {
			t.Errorf("took %v, and %d scouts are still out", took, len(c.scouts.out))
		}
	})
}

func TestOneLoadOfACollectionFindsItsPriceForTheRest(t *testing.T) {
	const loadTime = 100 * time.Millisecond
	for cost, want := range map[time.Duration]time.Duration{exchange.LightCost: 2 * loadTime, time.Second: 10 * loadTime} {
		synctest.Test(t, func(t *testing.T) {
			var known atomic.Int64
			loads := newController(oneSeat{}).sendAll(10, func(int) *exchange.Request { return unmeasured("GET /api/v1/namespaces/a/pods", &known) },
				func(http.ResponseWriter, *exchange.Request) { time.Sleep(loadTime); known.Store(int64(cost)) })
			if took := loads.took(); took != want {
				t.Errorf("at a cost of %v they took %v, want %v", cost, took, want)
			}
		})
	}
}

func TestALoadThatProvesHeavyTakesAHeavySeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, known := newController(oneSeat{busy: true}), new(atomic.Int64)
		scout := c.sendAll(1, func(int) *exchange.Request { return unmeasured("GET /api/v1/namespaces/a/pods", known) },
			func(_ http.ResponseWriter, req *exchange.Request) {
				known.Store(int64(time.Second))
				req.Load.Grew(100 << 20)
				time.Sleep(time.Second)
			})
		if waited := c.wait(t, stagetest.Priced(agent(1), allPods, listTime)); waited != scout.took() {
			t.Errorf("the next heavy load waited %v", waited)
		}
		if _, use := c.lightLoads.Usage(); use[exchange.Workloads].Held != 0 || c.HeavyDemand() != 0 {
			t.Error("a seat is still held")
		}
	})
}

func TestLoadsStuckOnAWebhookHoldUpNoOtherResource(t *testing.T) {
	for _, cost := range []time.Duration{exchange.LightCost, listTime} {
		synctest.Test(t, func(t *testing.T) {
			c := newController(oneSeat{})
			var stuck []*crowd
			for i := range 6 {
				stuck = append(stuck, c.sendAll(1, agentsAsking(fmt.Sprint("GET /apis/example.com/v1/kind", i), cost), taking(time.Minute)))
				time.Sleep(stuckAfter)
			}
			for _, line := range []string{"GET /api/v1/configmaps", "GET /api/v1/services"} {
				if waited := c.wait(t, stagetest.Priced(agent(0), line, cost)); waited != 0 {
					t.Errorf("%s at %v waited %v", line, cost, waited)
				}
			}
			for _, load := range stuck {
				if load.took(); load.taken != 1 {
					t.Error("a load was refused")
				}
			}
		})
	}
}

func TestStuckLoadsOfOneResourceCannotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, taken := newController(oneSeat{}), 0
		var stuck []*crowd
		for range 20 {
			stuck = append(stuck, c.sendAll(1, agentsAsking("GET /apis/example.com/v1/widgets", listTime), taking(time.Minute)))
			time.Sleep(stuckAfter + time.Millisecond)
		}
		for _, load := range stuck {
			load.took()
			taken += load.taken
		}
		if taken != 1+parkedPerWorkload {
			t.Errorf("%d were open at once", taken)
		}
	})
}

func TestAHeavyLoadAsksTheKeeperAndGivesItsRoomBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newController(oneSeat{})
		var held atomic.Int32
		var answer error
		c.config.Keepers = keptBy(func(claim keeper.Claim) (keeper.Grant, error) {
			if claim.Upstream != "a" || claim.Seats != 1 || claim.Weight != 1 {
				t.Errorf("it asked for %+v", claim)
			}
			if time.Sleep(time.Second); answer == nil {
				held.Add(1)
			}
			return keeper.Grant{Release: func() { held.Add(-1) }}, answer
		})
		if light, heavy := c.wait(t, stagetest.Priced(agent(0), allPods, 0)), c.wait(t, stagetest.Priced(agent(0), allPods, listTime)); light != 0 || heavy != time.Second {
			t.Errorf("a light load waited %v, and a heavy one %v", light, heavy)
		}
		answer = fairqueue.ErrTimeout
		req := stagetest.Priced(agent(0), allPods, listTime)
		if got := stagetest.Serve(c.Wrap(taking(0)), req).Code; got != http.StatusTooManyRequests || req.Refusal != "queue-timeout" {
			t.Errorf("without room it got %d for %q", got, req.Refusal)
		}
		if held.Load() != 0 || c.HeavyDemand() != 0 {
			t.Errorf("%d seats are held at the keeper, and %d here", held.Load(), c.HeavyDemand())
		}
	})
}

func TestAHigherLevelDoesNotWaitBehindALoadThatIsAsking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newController(oneSeat{})
		c.config.Keepers = keptBy(func(claim keeper.Claim) (keeper.Grant, error) {
			if claim.Level == int(exchange.Workloads) {
				time.Sleep(time.Second)
			}
			return keeper.Grant{Release: func() {}}, nil
		})
		storm := c.sendAll(3, agentsAsking(allPods, listTime), taking(listTime))
		if waited := c.wait(t, stagetest.Priced(stagetest.Node("n"), allPods, listTime)); waited != 0 {
			t.Errorf("a node waited %v", waited)
		}
		if storm.took(); storm.peak != 1 || c.asking.levels != [exchange.Levels]int{} {
			t.Errorf("%d ran at once, and %v are still asking", storm.peak, c.asking.levels)
		}
	})
}
