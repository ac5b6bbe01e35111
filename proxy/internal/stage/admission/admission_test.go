package admission

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	ms       = time.Millisecond
	allPods  = "GET /api/v1/pods"
	onePod   = "GET /api/v1/namespaces/a/pods/b"
	creation = "POST /api/v1/namespaces/a/configmaps"
	listTime = 300 * ms
)

var operator = stagetest.User("operator")

func agent(i int) *exchange.Caller { return stagetest.Pod("telemetry", "agent", fmt.Sprint(i)) }

// onSmallSite has one apiserver of two cores.
func onSmallSite(t *testing.T, test func(*testing.T, *site)) {
	synctest.Test(t, func(t *testing.T) { test(t, newSite(t, 1, Config{}, newApiserver(2, 0))) })
}

// atOnce returns how many were not served, and how long it all took.
func (s *site) atOnce(n int, c call) (failed int64, took time.Duration) {
	var all sync.WaitGroup
	var failures atomic.Int64
	start := time.Now()
	for range n {
		all.Go(func() {
			if _, served := s.send(0, c); !served {
				failures.Add(1)
			}
		})
	}
	all.Wait()
	return failures.Load(), time.Since(start)
}

// keepAsking has each of some agents ask again when it is answered, or gives up.
func (s *site) keepAsking(agents int, c call) (served *atomic.Int64) {
	served = new(atomic.Int64)
	for i := range agents {
		c := c
		c.caller, c.repeat = agent(i), true
		s.running.Go(func() {
			for s.ctx.Err() == nil {
				if _, ok := s.send(i, c); ok {
					served.Add(1)
				} else if c.timeout == 0 {
					s.sleep(time.Second) // as Retry-After says
				}
			}
		})
	}
	return served
}

// slowest sends a call ten times a second.
func (s *site) slowest(t *testing.T, over time.Duration, c call) (longest time.Duration) {
	t.Helper()
	for end := time.Now().Add(over); time.Now().Before(end); time.Sleep(100 * ms) {
		start := time.Now()
		if req, served := s.send(0, c); !served {
			t.Fatalf("%s was refused for %q", c.line, req.Refusal)
		}
		longest = max(longest, time.Since(start))
	}
	return longest
}

func TestWhatOnlyWaitsIsNeitherRefusedNorMuchDelayed(t *testing.T) {
	for name, tt := range map[string]struct {
		calls int
		call
	}{
		"a slow webhook":         {200, call{line: creation, cpu: 2 * ms, wait: 5 * time.Second}},
		"a slow aggregated API":  {390, call{line: "GET /apis/metrics.k8s.io/v1/pods", cpu: ms / 2, wait: 10 * time.Second}},
		"late progress notices":  {72, call{line: "GET /api/v1/namespaces/a/pods", cpu: ms / 2, wait: 600 * ms, repeat: true}},
		"slow to open a session": {390, call{line: "POST /api/v1/namespaces/a/pods/b/exec", cpu: ms / 2, wait: 10 * time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			onSmallSite(t, func(t *testing.T, s *site) {
				tt.caller = agent(0)
				for range 2 {
					if failed, took := s.atOnce(tt.calls, tt.call); failed > 0 || took > tt.wait*3/2 {
						t.Errorf("%d failed, and it took %v", failed, took)
					}
				}
			})
		})
	}
}

func TestAWebhookThatCallsBackCannotDeadlock(t *testing.T) {
	onSmallSite(t, func(t *testing.T, s *site) {
		callBack := func() {
			if _, served := s.send(0, call{caller: agent(0), line: allPods, cpu: 10 * ms, repeat: true}); !served {
				t.Error("the webhook's own LIST was refused")
			}
		}
		if failed, _ := s.atOnce(100, call{caller: agent(0), line: creation, cpu: 2 * ms, meanwhile: callBack}); failed > 0 {
			t.Errorf("%d writes failed", failed)
		}
	})
}

func TestNoStormGetsPastTheWindow(t *testing.T) {
	for name, tt := range map[string]struct {
		call
		// mostLong is for requests that outlast a time slice.
		mostLong int
	}{
		"LISTs":                     {call{line: allPods, cpu: listTime}, 1},
		"LISTs that are given up":   {call{line: allPods, cpu: 2 * time.Second, timeout: time.Second}, 1},
		"writes that are given up":  {call{line: creation, cpu: 90 * ms, timeout: 20 * ms}, 1},
		"a large document":          {call{line: "GET /openapi/v2", cpu: 100 * ms}, 1},
		"ten times too high prices": {call{line: allPods, cpu: listTime, price: 10 * listTime}, 1},
		"ten times too low prices":  {call{line: allPods, cpu: listTime, price: listTime / 11}, 3},
		"small reads":               {call{line: onePod, cpu: 3 * ms}, 0},
		// Nothing tells when events are through, so the last write's may overlap the next.
		"writes with many watchers": {call{line: creation, cpu: 2 * ms, events: 100 * ms}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			onSmallSite(t, func(t *testing.T, s *site) {
				served := s.keepAsking(100, tt.call)
				for _, other := range []call{
					{caller: operator, line: onePod, cpu: ms / 2},
					{caller: stagetest.Pod("apps", "other", "p"), line: "GET /api/v1/namespaces/a/pods", cpu: 2 * ms, repeat: true},
					{caller: exchange.Nobody, level: exchange.Lowest, line: "GET /readyz", cpu: ms / 2},
				} {
					if longest := s.slowest(t, 2*time.Second, other); longest > 4*allowedDelay {
						t.Errorf("%s took %v", other.line, longest)
					}
				}
				a := s.apiservers[0]
				a.mu.Lock()
				defer a.mu.Unlock()
				work := time.Duration(served.Load()) * (tt.cpu + tt.events)
				if a.mostLong > tt.mostLong || tt.timeout == 0 && work < 4*time.Second {
					t.Errorf("%d ran at once, and it was served %v of work", a.mostLong, work)
				}
			})
		})
	}
}

func TestALargeLoadGetsItsTurnInAnyStorm(t *testing.T) {
	for _, storm := range []call{{line: onePod, cpu: 3 * ms}, {line: allPods, cpu: listTime}} {
		onSmallSite(t, func(t *testing.T, s *site) {
			s.keepAsking(100, storm)
			if longest := s.slowest(t, 2*time.Second, call{caller: operator, line: allPods, cpu: listTime, repeat: true}); longest > 2*time.Second {
				t.Errorf("beside %s it took %v", storm.line, longest)
			}
		})
	}
}

func TestSlowReadersHoldBoundedMemoryAndBarNobodyElse(t *testing.T) {
	onSmallSite(t, func(t *testing.T, s *site) {
		s.keepAsking(100, call{line: allPods, cpu: time.Second, reader: 10 * time.Minute})
		time.Sleep(5 * time.Minute)
		if failed, _ := s.atOnce(3, call{caller: operator, line: allPods, cpu: time.Second / 2, reader: time.Minute}); failed > 0 {
			t.Errorf("%d of another's LISTs were refused", failed)
		}
		a := s.apiservers[0]
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.mostBytes < 400e6 || a.mostBytes > 1200e6 {
			t.Errorf("the apiserver held %d bytes", a.mostBytes)
		}
	})
}

func TestALoadThatIsSeenToWaitForItsReaderSoonWeighsNothing(t *testing.T) {
	for _, pause := range []time.Duration{100 * ms, time.Minute} {
		onSmallSite(t, func(t *testing.T, s *site) {
			c := call{caller: agent(0), line: allPods, cpu: listTime, repeat: true}
			s.running.Go(func() {
				s.replicas[0].Wrap(func(w http.ResponseWriter, req *exchange.Request) {
					stagetest.Relay(w, req, nil, bytes.NewReader(make([]byte, 1<<20)))
				})(stagetest.SlowClient{ResponseRecorder: httptest.NewRecorder(), Pause: pause}, c.request(t.Context()))
			})
			synctest.Wait()
			if req, _ := s.send(0, c); req.Queued < listTime || req.Queued > 2*listTime {
				t.Errorf("behind a reader with pauses of %v, the next waited %v", pause, req.Queued)
			}
		})
	}
}

func TestEventsThatNeverCameHoldTheWindowBriefly(t *testing.T) {
	onSmallSite(t, func(t *testing.T, s *site) {
		req := call{caller: agent(0), line: creation, cpu: 2 * ms, events: time.Minute}.request(t.Context())
		stagetest.Serve(s.replicas[0].Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
			req.Responded(&http.Response{StatusCode: http.StatusOK})
		}), req)
		if next, served := s.send(0, call{caller: agent(1), line: allPods, cpu: listTime, repeat: true}); !served || next.Queued == 0 {
			t.Errorf("the next waited %v; served = %v", next.Queued, served)
		}
	})
}

func TestAWorkloadWithTooManyOpenRequestsWaitsAndBarsNobodyElse(t *testing.T) {
	onSmallSite(t, func(t *testing.T, s *site) {
		var open atomic.Int64
		s.keepAsking(queue.MaxLength+100, call{line: onePod, cpu: time.Microsecond, meanwhile: func() { open.Add(1); <-s.ctx.Done() }})
		time.Sleep(10 * time.Second)
		if longest := s.slowest(t, time.Second, call{caller: stagetest.Pod("apps", "other", "p"), line: allPods, cpu: listTime}); longest > listTime+allowedDelay {
			t.Errorf("another's LIST took %v", longest)
		}
		if open.Load() != int64(queue.MaxLength) {
			t.Errorf("%d are open", open.Load())
		}
	})
}

func TestOnlyAFirstLoadOutsideAStormIsHeldPastTheQueueTimeout(t *testing.T) {
	for want, c := range map[exchange.Reason]call{"": {}, "queue-timeout": {repeat: true}, exchange.Storm: {storm: true}} {
		onSmallSite(t, func(t *testing.T, s *site) {
			s.running.Go(func() { s.send(0, call{caller: agent(1), line: allPods, cpu: 20 * time.Second}) })
			synctest.Wait()
			c.caller, c.line, c.cpu = agent(0), allPods, listTime
			if req, _ := s.send(0, c); req.Refusal != want {
				t.Errorf("it was refused for %q, want %q", req.Refusal, want)
			}
		})
	}
}

func TestAWithdrawnLoadLeavesTheQueueUnanswered(t *testing.T) {
	onSmallSite(t, func(t *testing.T, s *site) {
		var all sync.WaitGroup
		var forwarded, withdrawn atomic.Int32
		withdraw := make(chan struct{})
		for i := range 5 {
			req := call{caller: agent(i), line: allPods, cpu: time.Second}.request(t.Context())
			req.Withdraw = withdraw
			all.Go(func() {
				answer := stagetest.Serve(s.replicas[0].Wrap(func(http.ResponseWriter, *exchange.Request) { forwarded.Add(1); time.Sleep(time.Second) }), req)
				if req.Withdrawn && answer.Body.Len() == 0 && req.Refusal == "" {
					withdrawn.Add(1)
				}
			})
		}
		synctest.Wait()
		close(withdraw)
		if all.Wait(); forwarded.Load() != 1 || withdrawn.Load() != 4 {
			t.Errorf("%d were forwarded and %d withdrawn, want 1 and 4", forwarded.Load(), withdrawn.Load())
		}
	})
}

func TestAPriceIsTakenOnAdmission(t *testing.T) {
	onSmallSite(t, func(t *testing.T, s *site) {
		var estimate exchange.Estimate
		var all sync.WaitGroup
		start := time.Now()
		for i := range 50 {
			req := call{caller: agent(i), line: allPods, cpu: ms}.request(t.Context())
			req.Price.Estimate, req.Price.Feared = &estimate, time.Second
			all.Go(func() {
				stagetest.Serve(s.replicas[0].Wrap(func(http.ResponseWriter, *exchange.Request) { time.Sleep(time.Second); estimate.Set(ms, true) }), req)
			})
		}
		if all.Wait(); time.Since(start) != 2*time.Second {
			t.Errorf("it took %v: one should find the price, and the rest go together", time.Since(start))
		}
	})
}

func TestTheWindowGrowsToTheCoresAndReplicasShareIt(t *testing.T) {
	for _, tt := range []struct{ cores, replicas int }{{2, 1}, {2, 3}, {16, 1}, {16, 3}} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, tt.replicas, Config{}, newApiserver(tt.cores, 0))
			served := s.keepAsking(60, call{line: allPods, cpu: listTime})
			time.Sleep(5 * time.Second)
			before := served.Load()
			time.Sleep(20 * time.Second)
			if cores := float64(served.Load()-before) * listTime.Seconds() / 20; cores < 0.7*float64(tt.cores-1) || cores > float64(tt.cores)-0.7 {
				t.Errorf("%+v: the storm got %.2f cores", tt, cores)
			}
		})
	}
}

func TestACapCountsWaitingRequestsButNoHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, 1, Config{MaxWrites: 2}, newApiserver(2, 0), newApiserver(2, 0))
		write := call{caller: agent(0), line: creation, cpu: 2 * ms, wait: 5 * time.Second}
		if failed, _ := s.atOnce(10, write); failed != 6 {
			t.Errorf("%d of 10 failed, with 2 for each of 2 apiservers", failed)
		}
		write.level = exchange.Heartbeats
		if failed, _ := s.atOnce(10, write); failed != 0 {
			t.Errorf("%d heartbeats failed", failed)
		}
	})
}

func TestAForecastIsWhatTheWindowDoes(t *testing.T) {
	const seconds = 60
	servedOf := func(observed bool) (served int64) {
		onSmallSite(t, func(t *testing.T, s *site) {
			var count atomic.Int64
			for tick := range seconds * 20 {
				c := call{caller: agent(tick), line: allPods, cpu: listTime, storm: true, observed: observed}
				if tick%20 == 0 {
					c = call{caller: operator, line: onePod, cpu: ms, observed: observed}
				}
				s.running.Go(func() {
					req, ok := c.request(t.Context()), false
					if observed {
						s.replicas[0].Forecast(req)
						ok = !req.Forecast.Refused
					} else if req, ok = s.send(0, c); req == nil {
						return
					}
					if ok && c.storm {
						count.Add(1)
					} else if !c.storm && (!ok || req.Queued > 0 || req.Forecast.Wait > 0) {
						t.Errorf("the operator waits: %+v", req.Outcome)
					}
				})
				time.Sleep(time.Second / 20)
			}
			time.Sleep(queue.MaxWait + time.Second)
			served = count.Load()
		})
		return served
	}
	if foreseen, served := servedOf(true), servedOf(false); foreseen < served*9/10 || foreseen > served*11/10 {
		t.Errorf("%d were foreseen to be served, and %d were", foreseen, served)
	}
}
