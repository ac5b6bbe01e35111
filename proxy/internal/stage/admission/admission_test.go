package admission

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/capacity"
	"seawall.dev/seawall/proxy/internal/queue/keeper"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	allPods  = "GET /api/v1/pods"
	listTime = 300 * time.Millisecond
)

var tolerances = capacity.Tolerances{Usual: 25 * time.Millisecond, FirstLoads: 250 * time.Millisecond}

// budget is the work that two cores may have in flight.
const budget = 50 * time.Millisecond

type oneSeat struct{ busy bool }

func (oneSeat) Place(float64, bool) capacity.Place {
	return capacity.Place{Upstream: "a", Seats: 1, Crowded: func() {}, Leave: func() {}}
}
func (c oneSeat) Calm() bool { return !c.busy }
func (oneSeat) Watch()       {}
func (oneSeat) Press()       {}

// keptBy is a keeper, or none if it is nil.
type keptBy func(keeper.Claim) (keeper.Grant, error)

func (k keptBy) Kept() bool { return k != nil }

func (k keptBy) Ask(_ context.Context, claim keeper.Claim) (keeper.Grant, error) {
	if k == nil {
		return keeper.Grant{Release: func() {}}, nil
	}
	return k(claim)
}

func newController(upstream oneSeat) *Controller {
	c := New(Config{
		Group: exchange.DefaultGroup, ReadSeats: 400, WriteSeats: 200, Queue: pool.Queue{MaxWait: 4 * time.Second, MaxLength: 8192},
		Tolerances: tolerances, Capacity: upstream,
		Keepers: keptBy(nil),
	}, prometheus.NewRegistry())
	c.Resize(capacity.Size{Upstreams: 1, HeavySeats: 1, Work: budget})
	return c
}

func taking(d time.Duration) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		time.Sleep(d)
		stagetest.Answer(http.StatusOK)(w, req)
	}
}

func agent(i int) *exchange.Caller { return stagetest.Pod("telemetry", "agent", fmt.Sprint(i)) }

// wait returns how long a request took, and fails unless it was served.
func (c *Controller) wait(t *testing.T, req *exchange.Request) time.Duration {
	t.Helper()
	start := time.Now()
	if got := stagetest.Serve(c.Wrap(taking(0)), req).Code; got != http.StatusOK {
		t.Errorf("%s %s got %d", req.Method, req.URL, got)
	}
	return time.Since(start)
}

func TestHeavyLoadsAreBoundedAcrossLevelsAndDelayNothingLight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newController(oneSeat{})
		var inFlight atomic.Int32
		var all sync.WaitGroup
		for i := range 60 {
			all.Go(func() {
				caller := []*exchange.Caller{agent(i), stagetest.Node(fmt.Sprint(i)), stagetest.User("admin", "system:masters")}[i%3]
				stagetest.Serve(c.Wrap(func(http.ResponseWriter, *exchange.Request) {
					if n := inFlight.Add(1); n > 1 {
						t.Errorf("%d heavy loads in flight", n)
					}
					time.Sleep(listTime)
					inFlight.Add(-1)
				}), stagetest.Priced(caller, allPods, listTime))
			})
		}
		time.Sleep(time.Second)
		for _, line := range []string{"GET /api/v1/nodes/n", "DELETE /api/v1/nodes/n", "GET /api/v1/namespaces/a/pods", allPods + "?watch=1&resourceVersion=7"} {
			if waited := c.wait(t, stagetest.Priced(agent(0), line, time.Millisecond)); waited != 0 {
				t.Errorf("%s waited %v", line, waited)
			}
		}
		if waited := c.wait(t, stagetest.Priced(stagetest.User("operator"), allPods, listTime)); waited > 4*listTime {
			t.Errorf("an operator's own heavy LIST waited %v", waited)
		}
		all.Wait()
	})
}

func TestLoadsThatCanFinishGoBeforeRepeats(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newController(oneSeat{})
		var order []exchange.Rank
		var all sync.WaitGroup
		for i, rank := range []exchange.Rank{exchange.Repeat, exchange.Repeat, exchange.FirstLoad, exchange.Continuation} {
			req := stagetest.Priced(agent(i), allPods, listTime)
			req.Load.Rank = rank
			all.Go(func() {
				stagetest.Serve(c.Wrap(func(http.ResponseWriter, *exchange.Request) { order = append(order, rank); time.Sleep(listTime) }), req)
			})
			synctest.Wait()
		}
		if all.Wait(); !slices.Equal(order[1:], []exchange.Rank{exchange.Continuation, exchange.FirstLoad, exchange.Repeat}) {
			t.Errorf("served ranks %v", order)
		}
	})
}

func TestWaitingLoadsAreRepricedOnceOneIsMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, start := newController(oneSeat{}), time.Now()
		var measured atomic.Bool
		var all sync.WaitGroup
		for i := range 10 {
			req := stagetest.Priced(agent(i), "GET /api/v1/services", 0)
			req.Load.Cost = func() time.Duration {
				if measured.Load() {
					return time.Millisecond
				}
				return time.Second
			}
			all.Go(func() {
				stagetest.Serve(c.Wrap(func(http.ResponseWriter, *exchange.Request) { time.Sleep(listTime); measured.Store(true) }), req)
			})
		}
		if all.Wait(); time.Since(start) != 2*listTime {
			t.Errorf("took %v, want the first alone and the rest together", time.Since(start))
		}
	})
}

func TestSlowReadersCannotPinTheSeatOrPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newController(oneSeat{})
		var started atomic.Int32
		var all sync.WaitGroup
		for i := range 20 {
			all.Go(func() {
				c.Wrap(func(w http.ResponseWriter, req *exchange.Request) {
					started.Add(1)
					stagetest.Relay(w, req, nil, bytes.NewReader(make([]byte, 128<<10)))
				})(stagetest.SlowClient{ResponseRecorder: httptest.NewRecorder(), Pause: 10 * time.Second}, stagetest.Priced(agent(i), allPods, listTime))
			})
		}
		synctest.Wait()
		if waited := c.wait(t, stagetest.Priced(stagetest.Pod("a", "exporter", "p"), allPods, listTime)); waited > slowClientAfter {
			t.Errorf("an exporter waited %v", waited)
		}
		if all.Wait(); started.Load() != 1+parkedPerWorkload {
			t.Errorf("%d slow readers were open at once, want %d", started.Load(), 1+parkedPerWorkload)
		}
	})
}

func TestReplayFreesItsSeatWhileTheWatchStaysOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newController(oneSeat{})
		go stagetest.Serve(c.Wrap(func(w http.ResponseWriter, req *exchange.Request) {
			stagetest.Answer(http.StatusOK)(w, req)
			time.Sleep(listTime)
			req.Load.Delivered(exchange.Delivery{Complete: true})
			<-t.Context().Done()
		}), stagetest.Priced(agent(0), allPods+"?watch=1", listTime))
		synctest.Wait()
		if waited := c.wait(t, stagetest.Priced(agent(1), allPods, listTime)); waited != listTime {
			t.Errorf("the next load waited %v, want the replay's %v", waited, listTime)
		}
	})
}

func TestCallbacksPassASaturatedSeawall(t *testing.T) {
	for _, tt := range []struct {
		name, waiting string
		capacity      oneSeat
		callback      string
		cost, within  time.Duration
	}{
		{"an admission webhook's read", "POST /api/v1/namespaces", oneSeat{}, "GET /api/v1/nodes/n", 0, 0},
		{"an aggregated server's read", "GET /apis/metrics.k8s.io/v1beta1/pods", oneSeat{}, "GET /api/v1/nodes/n", 0, 0},
		{"a conversion webhook's light list", allPods, oneSeat{busy: true}, allPods, time.Millisecond, 0},
		{"a conversion webhook's heavy list", allPods, oneSeat{}, allPods, listTime, stuckAfter},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := newController(tt.capacity)
				var all sync.WaitGroup
				for i := range 300 {
					caller := stagetest.User(fmt.Sprint("user-", i%10))
					all.Go(func() {
						stagetest.Serve(c.Wrap(taking(30*time.Second)), stagetest.Priced(caller, tt.waiting, listTime))
					})
				}
				synctest.Wait()
				if waited := c.wait(t, stagetest.Priced(stagetest.Pod("a", "webhook", "p"), tt.callback, tt.cost)); waited > tt.within {
					t.Errorf("waited %v", waited)
				}
				all.Wait()
			})
		})
	}
}

func TestStormIsToldToWaitLongAndObservingRefusesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newController(oneSeat{busy: true})
		go stagetest.Serve(c.Wrap(func(http.ResponseWriter, *exchange.Request) { <-t.Context().Done() }), stagetest.Priced(agent(0), allPods, listTime))
		synctest.Wait()
		req := stagetest.Priced(agent(1), allPods, listTime)
		req.Storming = true
		if got := stagetest.Serve(c.Wrap(taking(0)), req); got.Code != 429 || req.Refusal != "storm" || len(got.Header().Get("Retry-After")) != 2 {
			t.Errorf("got %d for %q, Retry-After %s", got.Code, req.Refusal, got.Header().Get("Retry-After"))
		}
		req = stagetest.Priced(agent(1), allPods, listTime)
		req.Gate.Observing = true
		if waited := c.wait(t, req); waited != 0 || fmt.Sprint(req.Spared) != "[queue-heavy-loads]" {
			t.Errorf("observed: waited %v, spared %v", waited, req.Spared)
		}
	})
}

func TestSlowReadersOfManyAccountsBlockNeitherTheirFleetNorTheirLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const readers = parkedPerLevel + 5
		c := newController(oneSeat{})
		inFleet := func(account string) *exchange.Request {
			req := stagetest.Priced(stagetest.Pod("a", account, "p"), allPods, listTime)
			req.Load.Fleet = "various workloads"
			return req
		}
		var cutOff atomic.Int32
		var all sync.WaitGroup
		for i := range readers {
			all.Go(func() {
				c.Wrap(func(w http.ResponseWriter, req *exchange.Request) {
					if stagetest.Relay(w, req, nil, bytes.NewReader([]byte("x"))); req.Context().Err() != nil {
						cutOff.Add(1)
					}
				})(stagetest.SlowClient{ResponseRecorder: httptest.NewRecorder(), Pause: time.Minute}, inFleet(fmt.Sprint(i)))
			})
			time.Sleep(2 * slowClientAfter)
		}
		if waited := c.wait(t, inFleet("exporter")); waited != 0 {
			t.Errorf("an exporter waited %v", waited)
		}
		if all.Wait(); cutOff.Load() != readers-parkedPerLevel {
			t.Errorf("%d were cut off, want %d", cutOff.Load(), readers-parkedPerLevel)
		}
	})
}

func (oneSeat) Rest(time.Duration) time.Duration { return 0 }

type thirdOfASeat struct{ oneSeat }

func (thirdOfASeat) Rest(worked time.Duration) time.Duration { return 2 * worked }

func TestARestKeepsToTheShareButHoldsUpNoHigherLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const load = 300 * time.Millisecond
		c, start := newController(oneSeat{}), time.Now()
		c.config.Capacity = thirdOfASeat{}
		served := func(caller *exchange.Caller) time.Duration {
			stagetest.Serve(c.Wrap(taking(load)), stagetest.Priced(caller, "GET /api/v1/pods", load))
			return time.Since(start)
		}
		served(agent(0))
		if got := served(stagetest.User("operator")); got != 2*load {
			t.Errorf("the operator was served at %v, want at once after the first load", got)
		}
		served(agent(0))
		if got := served(agent(0)); got != 10*load {
			t.Errorf("the fourth load ended at %v, want after three loads and all their rests", got)
		}
		time.Sleep(longestRest)
	})
}
