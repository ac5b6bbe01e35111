package admission

import (
	"context"
	"flag"
	"fmt"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// These are what the requests take of a real apiserver's processors, by its CPU time in the storms of
// docs/reference/performance.md. background is etcd, seawall and the clients, on the same cores.
const (
	leaseTime, eventTime, largeGetTime = 3 * ms, 2 * ms, 25 * ms
	listTimePerPod                     = 70 * time.Microsecond
	background                         = 0.5
	// bytesPerPod is what a pod's price is taken from.
	bytesPerPod = 4 << 10
)

// A scenario has each node renew its lease every 10 s, and send a call at an interval.
type scenario struct {
	nodes    int
	call     call
	interval time.Duration
	// Only the time after warmUp is measured.
	warmUp, length time.Duration
}

func listStorm(nodes, pods int, warmUp, length time.Duration) scenario {
	return scenario{nodes, call{
		line: allPods, cpu: time.Duration(pods) * listTimePerPod, price: time.Duration(pods) * bytesPerPod * exchange.CostPerByte, timeout: 10 * time.Second,
	}, 10 * time.Second, warmUp, length}
}

type outcome struct {
	// lightP99 is of the leases, and counts a refused one as its timeout.
	lightP99 time.Duration
	// sent counts the storm's requests that an apiserver was given, and cores is the share that they took.
	sent  int64
	cores float64
}

// every calls f evenly n times in each interval, until the site is stopped.
func (s *site) every(interval time.Duration, n int, f func(i int)) {
	s.running.Go(func() {
		for i := 0; s.sleep(interval / time.Duration(n)); i++ {
			s.running.Go(func() { f(i % n) })
		}
	})
}

// longWork returns the CPU time that the long jobs have had.
func (s *site) longWork() (worked time.Duration, cores int) {
	for _, a := range s.apiservers {
		a.change(func() { worked, cores = worked+a.longWork, cores+a.cores })
	}
	return worked, cores
}

func (s *site) play(sc scenario, send func(i int, c call) bool) outcome {
	const leaseTimeout = 5 * time.Second
	var mu sync.Mutex
	var leases []time.Duration
	var sent atomic.Int64
	from := time.Now().Add(sc.warmUp)
	until := from.Add(sc.length)
	node := stagetest.User("system:node:n")
	s.every(10*time.Second, sc.nodes, func(i int) {
		start := time.Now()
		served := send(i, call{caller: node, level: exchange.Heartbeats, line: onePod, cpu: leaseTime, price: exchange.LightCost, timeout: leaseTimeout})
		if start.After(from) && start.Before(until) {
			mu.Lock()
			defer mu.Unlock()
			if leases = append(leases, time.Since(start)); !served {
				leases[len(leases)-1] = leaseTimeout
			}
		}
	})
	s.every(sc.interval, sc.nodes, func(i int) {
		if c := sc.call; time.Now().Before(until) {
			c.caller, c.repeat, c.meanwhile = agent(i), true, func() { sent.Add(1) }
			send(i, c)
		}
	})
	time.Sleep(sc.warmUp)
	before, cores := s.longWork()
	time.Sleep(sc.length)
	after, _ := s.longWork()
	time.Sleep(leaseTimeout + ms)
	mu.Lock()
	defer mu.Unlock()
	slices.Sort(leases)
	return outcome{leases[len(leases)*99/100], sent.Load(), float64(after-before) / float64(sc.length) / float64(cores)}
}

func (s *site) throughWindow(i int, c call) bool {
	_, served := s.send(i, c)
	return served
}

// A countLimiter is a baseline, which refuses what is past a count of requests in flight. It lets
// leases pass, as seawall does.
type countLimiter struct {
	site *site
	// gradient has the limit follow the requests' own latency, against its long average.
	gradient bool

	mu                     sync.Mutex
	limit, inFlight, usual float64
}

func (l *countLimiter) send(_ int, c call) bool {
	if c.level != exchange.Heartbeats {
		if !l.enter() {
			return false
		}
		defer l.leave(time.Now())
	}
	ctx, cancel := context.WithTimeout(l.site.ctx, c.timeout)
	defer cancel()
	req := c.request(ctx)
	l.site.forward(c, req)
	return req.Status == http.StatusOK
}

func (l *countLimiter) enter() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inFlight >= l.limit {
		return false
	}
	l.inFlight++
	return true
}

func (l *countLimiter) leave(entered time.Time) {
	const tolerance, smoothing, memory = 1.5, 0.2, 600
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inFlight--; l.gradient {
		latency := time.Since(entered).Seconds()
		if l.usual == 0 {
			l.usual = latency
		}
		l.usual += (latency - l.usual) / memory
		l.limit += smoothing * (l.limit*min(max(tolerance*l.usual/latency, 0.5), 1) + math.Sqrt(l.limit) - l.limit)
	}
}

func simulate(t *testing.T, replicas, apiservers, cores int, background float64, sc scenario, baseline *countLimiter) (result outcome) {
	synctest.Test(t, func(t *testing.T) {
		var all []*apiserver
		for range apiservers {
			a := newApiserver(cores, background)
			a.collects, all = true, append(all, a)
		}
		s := newSite(t, replicas, Config{}, all...)
		if baseline == nil {
			result = s.play(sc, s.throughWindow)
		} else {
			baseline.site = s
			result = s.play(sc, baseline.send)
		}
	})
	t.Logf("simulated: lease p99 %v, %d requests of the storm sent on, %.0f%% of the cores", result.lightP99.Round(ms/10), result.sent, 100*result.cores)
	return result
}

func TestTheModelIsWithinTwiceWhatARealApiserverGave(t *testing.T) {
	const nodes, length = 500, 15 * time.Second
	for name, tt := range map[string]struct {
		scenario
		measuredP99    time.Duration
		measuredServed float64
	}{
		"LISTs":  {listStorm(nodes, 5000, 0, length), 59 * ms, 52},
		"GETs":   {scenario{nodes, call{line: onePod, cpu: largeGetTime, price: 9500 * time.Microsecond, timeout: 5 * time.Second}, 5 * time.Second, 0, length}, 63 * ms, 878},
		"writes": {scenario{nodes, call{line: creation, cpu: eventTime, timeout: 5 * time.Second}, time.Second, 0, length}, 80 * ms, 7500},
	} {
		t.Run(name, func(t *testing.T) {
			got := simulate(t, 1, 1, 2, background, tt.scenario, nil)
			for _, ratio := range []float64{float64(got.lightP99) / float64(tt.measuredP99), float64(got.sent) / tt.measuredServed} {
				if ratio < 0.5 || ratio > 2 {
					t.Errorf("a figure is %.2f times the measured one", ratio)
				}
			}
		})
	}
}

// largeStorm is of three apiservers with 64 cores each, to themselves.
func largeStorm(t *testing.T, nodes, replicas int, baseline *countLimiter) outcome {
	sc := listStorm(nodes, 30*nodes, 5*time.Second, 10*time.Second)
	return simulate(t, replicas, 3, 64, 0, sc, baseline)
}

var simulatedNodes = flag.Int("nodes", 5000, "size of the simulated large cluster")

func TestASimulatedLargeClusterStaysQuickAndBusy(t *testing.T) {
	nodes := *simulatedNodes
	var one, three, fixed, gradient outcome
	t.Run("one replica", func(t *testing.T) { one = largeStorm(t, nodes, 1, nil) })
	t.Run("three replicas", func(t *testing.T) { three = largeStorm(t, nodes, 3, nil) })
	t.Run("a fixed limit", func(t *testing.T) { fixed = largeStorm(t, nodes, 0, &countLimiter{limit: 3 * 400}) })
	t.Run("a gradient limiter", func(t *testing.T) { gradient = largeStorm(t, nodes, 0, &countLimiter{limit: 20, gradient: true}) })
	for name, got := range map[string]outcome{"one": one, "three": three, "fixed": fixed, "gradient": gradient} {
		// "make bench" reads these lines.
		fmt.Printf("BenchmarkSimulated/%s 1 %d p99 %d added %g cores\n", name, got.lightP99, got.lightP99-leaseTime, got.cores)
	}
	for _, got := range []outcome{one, three} {
		// The p99 stands at about the allowed delay, and varies with the order in which goroutines run.
		if got.lightP99 > leaseTime+allowedDelay*5/4 || got.cores < 0.65 || got.lightP99 > fixed.lightP99 || got.cores < gradient.cores {
			t.Errorf("got %+v", got)
		}
	}
	if three.lightP99 > one.lightP99*13/10 {
		t.Errorf("the p99 is %v with three replicas, and %v with one", three.lightP99, one.lightP99)
	}
}
