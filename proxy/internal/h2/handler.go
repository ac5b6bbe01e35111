package h2

import (
	"net/http"
	"runtime/debug"

	"golang.org/x/net/http2"
)

// Suspend keeps the response open once the handler has returned. Then rest is called, and
// again after each wake, until it says that it is over. It may write, wait and panic as a handler
// may, and never runs twice at once. wake never waits, and may be called from anywhere.
func (r *response) Suspend(rest func(wake func()) (over bool)) { r.rest = rest }

// resume has the handler called, or the rest of a suspended response.
func (r *response) resume() {
	if r.wakes.Add(1) == 1 {
		r.serverConn.server.workers.start(r)
	}
}

// run leaves wakes above zero when the response is over, so that nothing resumes it.
func (r *response) run() {
	over := true
	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // it is panicked bare
			r.serverConn.server.log.Printf("http2: panic serving %s: %v\n%s", r.serverConn.remote, cause, debug.Stack())
		}
		if over {
			r.end()
		}
	}()
	if handler, request := r.handler, r.request; handler != nil {
		r.handler, r.request = nil, nil
		if handler.ServeHTTP(r, request); r.rest != nil && r.status != 0 && r.announced == nil {
			r.header = nil
		}
	}
	for r.rest != nil {
		acted := r.wakes.Load()
		if r.rest(r.resume) {
			break
		}
		if r.wakes.Add(-acted) == 0 {
			over = false
			return
		}
	}
	r.finish()
}

// end resets a response that is not whole, and otherwise stops what remains of the request.
func (r *response) end() {
	c := r.serverConn
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.sentEnd {
		r.reset(http2.ErrCodeNo, errClosed)
	} else {
		r.reset(http2.ErrCodeInternal, errClosed)
	}
	r.failure, r.rest = errClosed, nil
	c.hold(-r.weight)
	c.running--
	c.startWaiting()
}
