package mirror

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/listener/stall"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/mirrortest"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	allPods   = "GET /api/v1/pods"
	anyState  = allPods + "?resourceVersion=0"
	heavy     = 200 * time.Millisecond
	fleetSize = 10
)

// A rig runs on virtual time.
type rig struct {
	*Mirror
	t         *testing.T
	registry  *prometheus.Registry
	apiserver *mirrortest.Apiserver
	// upstream ends the chain.
	upstream                                                            exchange.Handler
	forbidden, windowFull, blocked, congested, memoryShort, copiesShort atomic.Bool
}

func newRig(t *testing.T, choice string, adjust ...func(*copies.Config, *Config)) *rig {
	r := &rig{t: t, apiserver: new(mirrortest.Apiserver), upstream: stagetest.Answer(http.StatusOK)}
	r.apiserver.Put("p", "n1", 0)
	parsed, _ := copies.ParseChoice([]string{choice})
	setConfig := copies.Config{
		Choice: parsed, Memory: 1 << 30, Apiservers: r.apiserver.Apiservers, Log: stagetest.Log, MemoryShort: r.copiesShort.Load,
		Discovered: func() []*metav1.APIResourceList { return nil }, StoredBytes: func(schema.GroupResource) int64 { return 0 },
	}
	config := Config{
		Local: func(schema.GroupVersion) bool { return true }, Provable: func(schema.GroupResource) bool { return true },
		MemoryShort: r.memoryShort.Load, PackedBytes: 1 << 30, Processors: 2, SlowReaders: stall.NewSlowReaders(0),
		Queue: pool.Queue{MaxWait: 4 * time.Second, FirstLoadWait: 13 * time.Second, MaxLength: 100},
		Delay: func(*exchange.Request) time.Duration {
			if r.congested.Load() {
				return proofTime
			}
			return 0
		},
		Allowed: func(req *exchange.Request) (*exchange.Caller, *status.Refusal) {
			switch {
			case r.forbidden.Load():
				return nil, nil
			case r.windowFull.Load():
				return nil, status.TooManyRequests("queue-timeout", "busy")
			}
			return req.Caller, nil
		},
		Recheck: func(*exchange.Request) *status.Refusal {
			if r.blocked.Load() {
				return status.TooManyRequests("block", "blocked")
			}
			return nil
		},
	}
	for _, f := range adjust {
		f(&setConfig, &config)
	}
	registry := prometheus.NewRegistry()
	r.registry = registry
	config.Copies = copies.New(setConfig, registry)
	r.Mirror = New(config, registry)
	r.SetThresholds(fleetSize, 500*time.Millisecond)
	var running sync.WaitGroup
	running.Go(func() { config.Copies.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		time.Sleep(time.Second) // the apiserver's watches end
	})
	return r
}

func (r *rig) request(client int, line string, cost time.Duration) *exchange.Request {
	req := stagetest.Priced(stagetest.Pod("telemetry", "agent", fmt.Sprint(client)), line, cost)
	req.Request = req.Request.WithContext(r.t.Context())
	time.Sleep(time.Microsecond) // or virtual time would give a proof the moment of its arrival
	return req
}

func (r *rig) serve(req *exchange.Request) *httptest.ResponseRecorder {
	return stagetest.Serve(r.Wrap(r.upstream), req)
}

func (r *rig) expect(line string, cost time.Duration, want exchange.Reason) {
	r.t.Helper()
	req := r.request(0, line, cost)
	if answer := r.serve(req); req.Mirror != want || (answer.Header().Get(servedHeader) != "") != (want == exchange.Mirrored) {
		r.t.Errorf("%s is %q with headers %v, want %q", line, req.Mirror, answer.Header(), want)
	}
}

// open takes a rig whose choice lists pods.
func (r *rig) open() *rig {
	r.expect(anyState, heavy, exchange.Mirrored)
	return r
}

func (r *rig) state() copies.State {
	for _, s := range r.config.Copies.Statuses() {
		return s.State
	}
	return ""
}

// A watcher is a client of an open request.
type watcher struct {
	*httptest.ResponseRecorder
	req  *exchange.Request
	end  context.CancelFunc
	done chan struct{}
	// stalled holds its writes up for as long as it is full.
	stalled chan struct{}

	mu       sync.Mutex
	received bytes.Buffer
	writes   int
	reset    bool
}

func (r *rig) watch(req *exchange.Request) *watcher {
	return r.start(req, make(chan struct{}, 1))
}

// watchStalled returns a client that reads nothing until its stalled is received from.
func (r *rig) watchStalled(req *exchange.Request) *watcher {
	stalled := make(chan struct{}, 1)
	stalled <- struct{}{}
	return r.start(req, stalled)
}

func (r *rig) start(req *exchange.Request, stalled chan struct{}) *watcher {
	ctx, end := context.WithCancel(req.Context())
	req.Request = req.Request.WithContext(ctx)
	w := &watcher{ResponseRecorder: httptest.NewRecorder(), req: req, end: end, done: make(chan struct{}), stalled: stalled}
	r.t.Cleanup(func() { <-w.done })
	go func() {
		defer close(w.done)
		defer func() { w.reset = recover() != nil }()
		r.Wrap(r.upstream)(w, req)
	}()
	return w
}

func (w *watcher) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	w.stalled <- struct{}{}
	<-w.stalled
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writes++
	return w.received.Write(p)
}

func (w *watcher) count(text string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return bytes.Count(w.received.Bytes(), []byte(text))
}

func (w *watcher) endedCleanly() bool {
	select {
	case <-w.done:
		return !w.reset
	default:
		return false
	}
}
