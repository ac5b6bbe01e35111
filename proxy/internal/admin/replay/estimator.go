package replay

import (
	"net/http"
	"strconv"
	"time"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// unknownCost is that of a load whose time does not tell it. A running seawall assumes as much.
	unknownCost = 10 * exchange.HeavyCost
	// progressWait is how long a consistent read can sit idle, until the watch cache hears that it is current.
	progressWait = 110 * time.Millisecond
	// slowFailure tells a load that the apiserver could not finish from one that it turned away.
	slowFailure = time.Second
	// memory is how long a served load is remembered, and maxRemembered how many are.
	memory, maxRemembered = 10 * time.Minute, 1 << 17
)

// An estimator says what each load cost, since a log has only times. The loads that run together
// share the apiservers' cores evenly, and a load's cost is its part.
//
// That is known only at a load's end, whereas a running seawall knows sizes from the start. So the
// estimator runs ahead of the replay, and holds requests back in order until it knows.
type estimator struct {
	cores int
	next  func(*run)

	now   time.Time
	due   schedule
	light lightTimes
	// working counts the loads in progress, and given is the processor time that one would have had
	// since the log began.
	working int
	given   time.Duration
	// served has when a kind of load last was, and for a replay also when it was for each client.
	served *cache.Cache[loadKey, time.Time]

	held   []*run
	weight int
}

type loadKey struct {
	shape     exchange.Shape
	namespace string
	client    exchange.Client
}

func keyOf(req *exchange.Request) loadKey {
	return loadKey{shape: req.Load.Shape, namespace: exchange.Clip(req.Info.Namespace)}
}

func newEstimator(cores int, tolerance time.Duration, next func(*run)) *estimator {
	return &estimator{cores: cores, next: next, light: lightTimes{tolerance: tolerance}, served: cache.New[loadKey, time.Time](maxRemembered)}
}

func (e *estimator) add(r *run) {
	for e.due.dueBy(r.logged.Arrived) {
		e.step()
	}
	e.moveTo(r.logged.Arrived)
	switch {
	case r.light() && r.served():
		worked := r.worked()
		e.due.add(r.ends(), func() { e.light.add(worked, e.now) })
	case r.req.Load == nil:
	case r.req.Replays:
		e.addReplay(r)
	case r.served(), r.failed():
		e.measure(r)
	}
	e.held, e.weight = append(e.held, r), e.weight+r.logged.Weight()
	e.release()
	// Past the bounds, loads are judged by the requests that have arrived so far.
	for len(e.due) > 0 && (e.weight > maxRunning || len(e.due) > maxRunning) {
		e.step()
		e.release()
	}
}

func (e *estimator) finish() {
	for len(e.due) > 0 {
		e.step()
	}
	e.release()
}

func (e *estimator) release() {
	for len(e.held) > 0 && !e.held[0].pending {
		r := e.held[0]
		e.held[0], e.held, e.weight = nil, e.held[1:], e.weight-r.logged.Weight()
		e.next(r)
	}
}

func (e *estimator) step() {
	t := e.due.take()
	e.moveTo(t.at)
	t.do()
}

func (e *estimator) moveTo(moment time.Time) {
	if !moment.After(e.now) {
		return
	}
	if e.working > 0 {
		e.given += time.Duration(float64(moment.Sub(e.now)) * min(float64(e.cores)/float64(e.working), 1))
	}
	e.now = moment
}

// addReplay takes a watch that first returns the collection. The log does not say when that was over,
// and an informer goes on to wait. But a client of a streaming list is told, so if it hangs up and asks
// again, it stayed only for the list. A narrow watch is more likely to have waited for its object.
func (e *estimator) addReplay(r *run) {
	if !r.served() || r.req.Scope >= exchange.NodeScope {
		return
	}
	key := keyOf(r.req)
	key.client = r.req.Client
	last, _ := e.served.Get(key)
	e.served.Set(key, e.now, memory)
	query, stay := r.req.URL.Query(), requestTimeout
	if seconds, _ := strconv.ParseUint(query.Get("timeoutSeconds"), 10, 32); seconds > 0 {
		stay = min(stay, time.Duration(seconds)*time.Second)
	}
	hungUp := r.logged.Ended && r.logged.Took < stay
	switch idle := e.now.Sub(last); {
	case hungUp && (query.Has("sendInitialEvents") && idle <= memory || e.light.strained(e.now)):
		e.measure(r)
	case idle <= 2*requestTimeout:
		r.cost = min(unknownCost, r.worked())
	}
}

// measure follows a load from the end of its wait, for as long as the apiserver usually gives it.
func (e *estimator) measure(r *run) {
	r.timed, r.pending = true, true
	worked := min(r.worked(), requestTimeout)
	e.due.add(r.logged.Arrived.Add(min(r.logged.Waited, requestTimeout)), func() {
		began, before := e.now, e.given
		e.working++
		e.due.add(began.Add(worked), func() {
			e.working--
			r.cost, r.pending = e.costOf(r, worked, float64(e.given-before)/float64(max(e.now.Sub(began), 1))), false
		})
	})
}

// costOf takes the part of a core that a load had on average.
func (e *estimator) costOf(r *run, worked time.Duration, share float64) time.Duration {
	own := worked - e.light.typical
	if r.req.Load.Consistent {
		own -= progressWait
	}
	cost, key := max(time.Duration(float64(own)*share), exchange.LightCost), keyOf(r.req)
	if r.served() && r.logged.Ended {
		e.served.Set(key, e.now, memory)
		return cost
	}
	// In an outage small loads time out too, so one that was served says more. Otherwise this one would
	// have cost more than it got.
	if last, _ := e.served.Get(key); r.failed() && own >= slowFailure && e.now.Sub(last) > memory {
		return max(cost, unknownCost)
	}
	return 0
}

// unexplained reports whether the apiserver did not serve a load that is not known to be heavy.
func (r *run) unexplained() bool {
	return (r.failed() || r.logged.Code == http.StatusTooManyRequests) && !r.req.Price.Heavy()
}
