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
	stagetest.Serve(r.Wrap(func(_ http.ResponseWriter, req *exchange.Request) { req.Status = cmp.Or(h.code, http.StatusOK) }), req)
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
	for shape, tt := range map[string]struct {
		habit
		strained bool
	}{
		"get configmaps":            {habit{callerOf: agents, line: getObject, cost: 50 * ms, period: 5 * time.Second}, false},
		"create events":             {habit{callerOf: agents, line: writeEvent, cost: 2 * ms, period: 500 * ms}, true},
		"watch pods, cluster scope": {habit{callerOf: agents, line: resume, cost: ms, period: 500 * ms}, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.strained.Store(tt.strained)
			r.keepUp(tt.habit)
			if time.Sleep(8 * time.Second); r.storms() != 1 || r.Storms()[0].Shape.String() != shape || r.Storms()[0].Clients != fleetSize {
				t.Fatalf("want a storm of %s, got %+v", shape, r.Storms())
			}
			rehearsed := stagetest.Priced(agents(0), tt.line, tt.cost)
			rehearsed.Rehearsal = new(exchange.Rehearsal)
			if r.Check(rehearsed); !rehearsed.Storming || r.send(tt.habit, agents(0)).Level != exchange.Lowest {
				t.Errorf("%s: an agent's next request is not demoted", shape)
			}
			other := habit{line: "GET /api/v1/namespaces/a/pods/p"}
			if r.send(tt.habit, stagetest.User("operator")).Storming || r.send(other, agents(0)).Storming {
				t.Errorf("%s: a request outside the storm is demoted", shape)
			}
			r.stop()
			if time.Sleep(Defaults.QuietTime + time.Second); r.storms() != 0 || len(r.crowds)+r.otherRoom.members != 0 {
				t.Errorf("%s: %d storms and %d members are left", shape, r.storms(), r.otherRoom.members)
			}
		})
	}
}

func TestOrdinaryFleetsAreNoStorm(t *testing.T) {
	const ms = time.Millisecond
	busy := habit{callerOf: agents, line: writeEvent, cost: 2 * ms, period: 100 * ms}
	for name, tt := range map[string]struct {
		habits   []habit
		strained bool
	}{
		"writes that the apiserver takes easily": {habits: []habit{busy}},
		"events that the apiserver takes easily": {habits: []habit{{callerOf: agents, line: resume, cost: ms, period: 100 * ms}}},
		"the control plane's writes":             {habits: []habit{{callerOf: nodes, line: writeEvent, cost: 9 * ms, period: 100 * ms}}, strained: true},
		"the control plane's watches":            {habits: []habit{{callerOf: nodes, line: resume, cost: ms, period: 100 * ms}}, strained: true},
		"unrelated watchers":                     {habits: []habit{{callerOf: strangers, line: resume, cost: ms, period: 100 * ms}}, strained: true},
		"forbidden reads":                        {habits: []habit{{agents, getObject, 9 * ms, 500 * ms, http.StatusForbidden}}, strained: true},
		"strangers who hang up":                  {habits: []habit{{strangers, getObject, 9 * ms, 500 * ms, hangsUp}}, strained: true},
		"a small part of what strains it":        {habits: []habit{busy, {callerOf: nodes, line: writeEvent, cost: 9 * ms, period: 100 * ms}}, strained: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.strained.Store(tt.strained)
			for _, h := range tt.habits {
				r.keepUp(h)
			}
			if time.Sleep(10 * time.Second); r.storms() != 0 || r.log.Len() > 0 {
				t.Errorf("%s: logged %s", name, &r.log)
			}
		})
	}
}

func TestAFleetThatEachReadsOnceIsNoStorm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.strained.Store(true)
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
		r.strained.Store(true)
		r.keepUp(habit{callerOf: agents, line: writeEvent, cost: 2 * time.Millisecond, period: 500 * time.Millisecond})
		r.keepUp(habit{agents, writeEvent, 2 * time.Millisecond, 450 * time.Millisecond, http.StatusForbidden})
		r.keepUp(habit{strangers, list, time.Second, time.Second, http.StatusForbidden})
		if time.Sleep(8 * time.Second); r.storms() != 1 {
			t.Errorf("got the storms %+v", r.Storms())
		}
	})
}

func TestAFleetThatWasSteadyBeforeTheStrainIsItsVictim(t *testing.T) {
	for _, tt := range []struct{ steady, strain time.Duration }{{2 * time.Second, 2 * time.Second}, {time.Minute, time.Minute}} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.keepUp(habit{callerOf: agents, line: writeEvent, cost: 2 * time.Millisecond, period: time.Second})
			for range 4 {
				time.Sleep(tt.steady)
				r.strained.Store(true)
				time.Sleep(tt.strain)
				r.strained.Store(false)
			}
			if synctest.Wait(); r.log.Len() > 0 {
				t.Errorf("%+v: logged %s", tt, &r.log)
			}
		})
	}
}

func TestALightStormOutlastsTheStrainThatPacingEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.strained.Store(true)
		r.keepUp(habit{callerOf: agents, line: writeEvent, cost: 2 * time.Millisecond, period: time.Second})
		time.Sleep(10 * time.Second)
		r.strained.Store(false)
		if time.Sleep(2 * time.Minute); r.storms() != 1 {
			t.Errorf("logged %s", &r.log)
		}
	})
}

func TestAStormIsAShareOfTheWindow(t *testing.T) {
	for cores, want := range map[float64]int{1: 1, 63: 0} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.mu.Lock()
			r.cores = func() float64 { return cores }
			r.mu.Unlock()
			r.keepUp(habit{callerOf: agents, line: getObject, cost: 50 * time.Millisecond, period: 2 * time.Second})
			if time.Sleep(10 * time.Second); r.storms() != want {
				t.Errorf("with %v cores there are %d", cores, r.storms())
			}
		})
	}
}
