package mirror

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
)

// A recallable is a load's response writer, while the load may still be taken back. The first
// loads of a storm come before its copy does. In the apiserver's queue most would time out,
// and the rest would slow the copy's own load.
type recallable struct {
	http.ResponseWriter
	cancel context.CancelFunc
	// staying is called when it no longer can be.
	staying func()
	fate    atomic.Int32
}

const (
	undecided int32 = iota
	passedOn
	recalled
)

// stays reports whether the load is passed on, and from then on it cannot be taken back.
func (r *recallable) stays() bool {
	if r.fate.CompareAndSwap(undecided, passedOn) {
		r.staying()
	}
	return r.fate.Load() == passedOn
}

func (r *recallable) recall() {
	if r.fate.CompareAndSwap(undecided, recalled) {
		r.cancel()
	}
}

func (r *recallable) Header() http.Header {
	if r.stays() {
		return r.ResponseWriter.Header()
	}
	return http.Header{}
}

func (r *recallable) WriteHeader(code int) {
	if r.stays() {
		r.ResponseWriter.WriteHeader(code)
	}
}

func (r *recallable) Write(p []byte) (int, error) {
	if r.stays() {
		return r.ResponseWriter.Write(p)
	}
	return len(p), nil
}

// Unwrap gives later stages the client's other controls.
func (r *recallable) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// queuedLoads would each rather have a copy than their turn at the apiserver.
type queuedLoads struct {
	mu    sync.Mutex
	loads map[*recallable]copies.Key
}

func (l *queuedLoads) track(r *recallable, key copies.Key) (forget func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loads == nil {
		l.loads = map[*recallable]copies.Key{}
	}
	l.loads[r] = key
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.loads, r)
	}
}

func (l *queuedLoads) recallAll(opened copies.Key) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for r, key := range l.loads {
		if key == opened {
			r.recall()
		}
	}
}

// forwardRecallably reports whether a copy was opened before the load left its queue. The
// request is then as it was, and nothing has been written.
func (m *Mirror) forwardRecallably(w http.ResponseWriter, req *exchange.Request, q *query, next exchange.Handler) (takenBack bool) {
	original, outcome, placement := req.Request, req.Outcome, req.Placement
	ctx, cancel := context.WithCancel(req.Context())
	defer req.Finally(cancel)
	r := &recallable{ResponseWriter: w, cancel: cancel, staying: func() { m.record(req, noCopy) }}
	defer m.queued.track(r, q.key)()
	req.Request = original.WithContext(ctx)
	req.OnSend(func() { r.stays() })
	if m.passOn(r, req, q, noCopy, next); r.stays() {
		return false
	}
	req.Request, req.Outcome, req.Placement = original, outcome, placement
	return true
}
