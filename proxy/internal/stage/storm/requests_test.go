package storm

import (
	"cmp"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	fleetSize  = 100
	hangsUp    = -1
	getObject  = "GET /api/v1/namespaces/a/configmaps/c"
	writeEvent = "POST /api/v1/namespaces/a/events"
)

// A habit is what each client of a fleet keeps doing. A watch is sent cost each period.
type habit struct {
	callerOf     func(int) *exchange.Caller
	line         string
	cost, period time.Duration
	code         int
}

func agents(i int) *exchange.Caller { return sharedAccount(i).caller }
func nodes(i int) *exchange.Caller  { return stagetest.Node(fmt.Sprint(i)) }

func strangers(i int) *exchange.Caller {
	return stagetest.Pod("a", string([]rune{'a' + rune(i/26), 'a' + rune(i%26)}), "p")
}

func (r *rig) send(h habit, caller *exchange.Caller) *exchange.Request {
	req := stagetest.Priced(caller, h.line, h.cost)
	if req.Kind == exchange.Watch {
		req.Price.Answer = 0
	}
	stagetest.Serve(r.Wrap(func(_ http.ResponseWriter, req *exchange.Request) { req.Status = max(cmp.Or(h.code, http.StatusOK), 0) }), req)
	return req
}

func (r *rig) keepUp(h habit) {
	watches := map[int]*exchange.Request{}
	r.clients.Go(func() {
		for i := 0; r.sleep(h.period / fleetSize); i = (i + 1) % fleetSize {
			if watch := watches[i]; watch != nil {
				watch.Fed(exchange.Events{Cost: h.cost, PerMinute: h.cost * (time.Minute / h.period)})
			} else if req := r.send(h, h.callerOf(i)); req.Kind == exchange.Watch {
				watches[i] = req
			}
		}
	})
}

func TestOtherStormsAreNamedDemotedAndEnd(t *testing.T) {
	const ms = time.Millisecond
	for shape, tt := range map[string]habit{
		"get configmaps":            {callerOf: agents, line: getObject, cost: 50 * ms, period: 5 * time.Second},
		"create events":             {callerOf: agents, line: writeEvent, cost: 2 * ms, period: 200 * ms},
		"watch pods, cluster scope": {callerOf: agents, line: resume, cost: ms, period: 100 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.keepUp(tt)
			if time.Sleep(8 * time.Second); r.storms() != 1 || r.Storms()[0].Shape.String() != shape || r.Storms()[0].Clients != fleetSize {
				t.Fatalf("want a storm of %s, got %+v", shape, r.Storms())
			}
			rehearsed := stagetest.Priced(agents(0), tt.line, tt.cost)
			rehearsed.Explanation = new(exchange.Explanation)
			if r.Check(rehearsed); !rehearsed.Storming || r.send(tt, agents(0)).Level != exchange.Lowest {
				t.Errorf("%s: an agent's next request is not demoted", shape)
			}
			other := habit{line: "GET /api/v1/namespaces/a/pods/p"}
			if r.send(tt, stagetest.User("operator")).Storming || r.send(other, agents(0)).Storming {
				t.Errorf("%s: a request outside the storm is demoted", shape)
			}
			r.stop()
			if time.Sleep(Defaults.QuietTime + time.Second); r.storms() != 0 || len(r.activities)+r.tracked != 0 {
				t.Errorf("%s: %d storms and %d clients are left", shape, r.storms(), r.tracked)
			}
		})
	}
}

func TestOrdinaryFleetsAreNoStorm(t *testing.T) {
	const ms = time.Millisecond
	for name, h := range map[string]habit{
		"writes that take under half the window": {callerOf: agents, line: writeEvent, cost: 2 * ms, period: 500 * ms},
		"events that take under a quarter of it": {callerOf: agents, line: resume, cost: ms, period: 500 * ms},
		"the control plane's writes":             {callerOf: nodes, line: writeEvent, cost: 9 * ms, period: 100 * ms},
		"the control plane's watches":            {callerOf: nodes, line: resume, cost: ms, period: 100 * ms},
		"forbidden reads":                        {agents, getObject, 9 * ms, 500 * ms, http.StatusForbidden},
		"strangers who hang up":                  {strangers, getObject, 9 * ms, 500 * ms, hangsUp},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.keepUp(h)
			if time.Sleep(time.Minute); r.storms() != 0 || r.log.Len() > 0 {
				t.Errorf("%s: logged %s", name, &r.log)
			}
		})
	}
}

func TestAFleetThatEachReadsOnceIsNoStorm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for i := range 2000 {
			r.send(habit{line: getObject, cost: 10 * time.Millisecond}, agents(i))
			time.Sleep(5 * time.Millisecond)
		}
		if synctest.Wait(); r.log.Len() > 0 {
			t.Errorf("logged %s", &r.log)
		}
	})
}

func TestForbiddenRequestsHideNoStorm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.keepUp(habit{callerOf: agents, line: writeEvent, cost: 2 * time.Millisecond, period: 200 * time.Millisecond})
		r.keepUp(habit{agents, writeEvent, 2 * time.Millisecond, 450 * time.Millisecond, http.StatusForbidden})
		r.keepUp(habit{strangers, list, time.Second, time.Second, http.StatusForbidden})
		if time.Sleep(8 * time.Second); r.storms() != 1 {
			t.Errorf("got the storms %+v", r.Storms())
		}
	})
}

func TestASteadyFleetIsNoStormHoweverSlowTheApiserverGets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for i := range 12_000 {
			r.clients.Go(func() {
				stagetest.Serve(r.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
					req.Queued, req.Status = time.Duration(i)*time.Millisecond, http.StatusOK
					r.sleep(req.Queued)
				}), stagetest.Priced(agents(i%fleetSize), writeEvent, 2*time.Millisecond))
			})
			time.Sleep(10 * time.Millisecond)
		}
		if synctest.Wait(); r.log.Len() > 0 {
			t.Errorf("logged %s", &r.log)
		}
	})
}

func TestClientsOfAQuietShapeAreNotTracked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.keepUp(habit{callerOf: agents, line: getObject, cost: exchange.LightCost, period: 10 * time.Second})
		if time.Sleep(time.Minute); r.storms() != 0 || r.tracked != 0 {
			t.Errorf("%d are", r.tracked)
		}
	})
}

func TestAStormIsAShareOfTheWindow(t *testing.T) {
	for cores, want := range map[int32]int{1: 1, 63: 0} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.cores.Store(cores)
			r.keepUp(habit{callerOf: agents, line: getObject, cost: 50 * time.Millisecond, period: 2 * time.Second})
			if time.Sleep(10 * time.Second); r.storms() != want {
				t.Errorf("with %v cores there are %d", cores, r.storms())
			}
		})
	}
}
