package admission

import (
	"container/heap"
	"context"
	"math"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/queue/window"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	allowedDelay = 25 * time.Millisecond
	// Go runs a goroutine for a time slice before it lets others have the core, and a request is
	// handed between goroutines about so often.
	timeSlice, handOvers = 10 * time.Millisecond, 3
	// Collections take a fifth of what the requests do.
	collection, workPerCollection = 200 * time.Millisecond, time.Second
)

var queue = pool.Queue{MaxWait: 4 * time.Second, FirstLoadWait: 50 * time.Second, MaxLength: 4096}

// An apiserver is a model on virtual time. Its cores are shared equally by the requests that work,
// which go on when their clients have gone. Waits use no CPU.
type apiserver struct {
	cores int
	// background is the cores that its neighbours take for each one that works.
	background float64
	// With collects, a quarter of the cores collect garbage for a while, whenever enough has been made.
	collects bool

	mu     sync.Mutex
	random *rand.Rand
	// service is the CPU time that each working request has had, had it been there from the start.
	service time.Duration
	updated time.Time
	jobs    jobs
	timer   *time.Timer
	// long counts the jobs that outlast a time slice, and bytes the answers in memory.
	long, mostLong int
	// longWork is the CPU time of requests that were long, and garbage that of all since the last collection.
	longWork, garbage time.Duration
	collectors        int
	bytes, mostBytes  int64
	// assigned is the price of what it has been given and not finished.
	assigned time.Duration
}

type job struct {
	finish time.Duration
	// done is nil for a collector.
	done chan struct{}
}

type jobs []job

func (j jobs) Len() int           { return len(j) }
func (j jobs) Less(a, b int) bool { return j[a].finish < j[b].finish }
func (j jobs) Swap(a, b int)      { j[a], j[b] = j[b], j[a] }
func (j *jobs) Push(x any)        { *j = append(*j, x.(job)) }

func (j *jobs) Pop() any {
	last := (*j)[len(*j)-1]
	*j = (*j)[:len(*j)-1]
	return last
}

func newApiserver(cores int, background float64) *apiserver {
	a := &apiserver{cores: cores, background: background, random: rand.New(rand.NewPCG(1, 2)), updated: time.Now()}
	a.timer = time.AfterFunc(time.Hour, func() { a.change(func() {}) })
	return a
}

func (a *apiserver) speed() float64 {
	return min(1, float64(a.cores)/(1+a.background)/float64(max(len(a.jobs), 1)))
}

func (a *apiserver) change(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	each := time.Duration(math.Ceil(float64(time.Since(a.updated)) * a.speed()))
	a.service, a.longWork, a.updated = a.service+each, a.longWork+each*time.Duration(a.long), time.Now()
	a.garbage += each * time.Duration(len(a.jobs)-a.collectors)
	f()
	a.mostLong, a.mostBytes = max(a.mostLong, a.long), max(a.mostBytes, a.bytes)
	for len(a.jobs) > 0 && a.jobs[0].finish <= a.service {
		if done := heap.Pop(&a.jobs).(job).done; done != nil {
			close(done)
		} else {
			a.collectors--
		}
	}
	if workers := max(a.cores/4, 1); a.collects && a.garbage >= time.Duration(workers)*workPerCollection {
		for a.garbage = 0; a.collectors < workers; a.collectors++ {
			heap.Push(&a.jobs, job{finish: a.service + collection})
		}
	}
	if a.timer.Stop(); len(a.jobs) > 0 {
		a.timer.Reset(time.Duration(float64(a.jobs[0].finish-a.service)/a.speed()) + 1)
	}
}

func (a *apiserver) work(cpu time.Duration) {
	long, done, slices := min(int(cpu/timeSlice), 1), make(chan struct{}), 0.0
	a.change(func() {
		// A hand-over finds every core in a time slice as in a queue with so many servers.
		busy := float64(a.long+a.collectors) * (1 + a.background) / float64(a.cores)
		for range handOvers {
			if a.random.Float64() < math.Pow(busy, float64(a.cores)) {
				slices += a.random.Float64() * max(busy*busy, 1)
			}
		}
	})
	time.Sleep(time.Duration(slices * float64(timeSlice)))
	a.change(func() { a.long += long; heap.Push(&a.jobs, job{a.service + cpu, done}) })
	<-done
	a.change(func() { a.long -= long })
}

// A call is one request, and what it takes.
type call struct {
	caller *exchange.Caller
	line   string
	level  exchange.Level
	// cpu is its price too, unless that is given. wait is for a webhook or etcd.
	cpu, price, wait time.Duration
	// events is what it makes the apiserver send to watchers, after its answer.
	events, timeout time.Duration
	// reader, if not zero, is how long its client takes over the answer.
	reader        time.Duration
	repeat, storm bool
	observed      bool
	meanwhile     func()
}

func (c call) request(ctx context.Context) *exchange.Request {
	price := c.price
	if price == 0 {
		price = c.cpu
	}
	req := stagetest.Priced(c.caller, c.line, price)
	req.Request, req.Price.Events, req.Gate.Observing = req.Request.WithContext(ctx), c.events, c.observed
	if c.level != 0 {
		req.Level = c.level
	}
	if c.repeat && req.Load != nil {
		req.Load.Rank = exchange.Repeat
	}
	if req.Storming = c.storm; c.storm {
		if req.Level = exchange.Lowest; req.Load != nil {
			req.Load.Verdict, req.Load.Repeats = new(exchange.Verdict), true
			req.Load.Verdict.Storm.Store(true)
			req.Load.Verdict.Repeats.Store(true)
		}
	}
	return req
}

// A site is apiservers, and the real admission of some replicas before them.
type site struct {
	ctx        context.Context
	apiservers []*apiserver
	replicas   []Groups
	windows    []*window.Window
	running    sync.WaitGroup
}

func newSite(t testing.TB, replicas int, config Config, apiservers ...*apiserver) *site {
	ctx, stop := context.WithCancel(t.Context())
	s := &site{ctx: ctx, apiservers: apiservers}
	t.Cleanup(func() { stop(); s.running.Wait() })
	for range replicas {
		registry := prometheus.NewRegistry()
		w := window.New(window.Config{Name: "window", AllowedDelay: allowedDelay, FirstLoadDelay: 10 * allowedDelay, Queue: queue, Now: time.Now}, registry)
		config.Window, config.Queue, s.windows = w, queue, append(s.windows, w)
		s.replicas = append(s.replicas, Groups{Controllers: map[string]*Controller{"": New(config, registry)}, Serving: func(string) string { return "" }})
		for i, a := range apiservers {
			s.running.Go(func() {
				w.Follow(ctx, window.Upstream{
					Name: strconv.Itoa(i), Ready: func() bool { return true }, Cores: func() int { return a.cores },
					Probe: func(context.Context) error { a.work(exchange.LightCost); return nil },
				})
			})
		}
	}
	s.running.Go(s.exchangeReports)
	time.Sleep(time.Second)
	return s
}

func (s *site) exchangeReports() {
	busy := make([]bool, len(s.windows))
	for s.sleep(500 * time.Millisecond) {
		for i, w := range s.windows {
			others := 0
			for j := range busy {
				if j != i && busy[j] {
					others++
				}
			}
			busy[i] = w.Share(len(busy)-1, others)
		}
	}
}

func (s *site) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
	}
	return s.ctx.Err() == nil
}

// leastAssigned picks as the forwarder does.
func (s *site) leastAssigned() (best *apiserver) {
	least := time.Duration(math.MaxInt64)
	for _, a := range s.apiservers {
		a.mu.Lock()
		if a.assigned < least {
			best, least = a, a.assigned
		}
		a.mu.Unlock()
	}
	return best
}

// forward returns when the answer is through, or else when the request's context ends.
func (s *site) forward(c call, req *exchange.Request) {
	a, done, bytes := s.leastAssigned(), make(chan struct{}), int64(c.cpu/exchange.CostPerByte)
	a.change(func() { a.assigned += c.cpu })
	s.running.Go(func() {
		if time.Sleep(c.wait); c.meanwhile != nil {
			c.meanwhile()
		}
		a.change(func() { a.bytes += bytes })
		a.work(c.cpu)
		a.change(func() { a.assigned -= c.cpu })
		time.Sleep(c.reader)
		a.change(func() { a.bytes -= bytes })
		if close(done); c.events > 0 {
			a.work(c.events)
		}
	})
	select {
	case <-done:
		if req.Responded(&http.Response{StatusCode: http.StatusOK}); req.Load != nil {
			req.Load.Delivered(exchange.Delivery{Complete: true})
		}
	case <-req.Context().Done():
	}
}

// send returns the request once its client has an answer, or has given up.
func (s *site) send(replica int, c call) (_ *exchange.Request, served bool) {
	ctx := s.ctx
	if c.timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, c.timeout)
		defer cancel()
	}
	req, over := c.request(ctx), make(chan struct{})
	handler := s.replicas[replica%len(s.replicas)].Wrap(func(_ http.ResponseWriter, req *exchange.Request) { s.forward(c, req) })
	s.running.Go(func() { stagetest.Serve(handler, req); close(over) })
	select {
	case <-over:
		return req, req.Status == http.StatusOK
	case <-ctx.Done():
		return nil, false
	}
}
