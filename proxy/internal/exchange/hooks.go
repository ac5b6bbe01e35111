package exchange

import (
	"io"
	"net/http"
	"slices"
)

// A hook is how a stage learns what becomes of a request. It has one function.
type hook struct {
	send, unsend, mirror func()
	respond              func(*http.Response)
	feed                 func(Events)
	end                  func()
}

func (r *Request) keepHooks(needed func(hook) bool) {
	r.hooks = slices.Clone(slices.DeleteFunc(r.hooks, func(h hook) bool { return !needed(h) }))
}

func (r *Request) addHook(h hook) {
	const usual = 4
	if r.hooks == nil {
		r.hooks = make([]hook, 0, usual)
	}
	r.hooks = append(r.hooks, h)
}

// OnSend has f called just before the request first leaves for an upstream.
func (r *Request) OnSend(f func()) { r.addHook(hook{send: f}) }

// OnUnsent has f called if the request then proves to have reached no upstream.
func (r *Request) OnUnsent(f func()) { r.addHook(hook{unsend: f}) }

// OnResponse has f called when an upstream's headers arrive. It may wrap the body.
func (r *Request) OnResponse(f func(*http.Response)) { r.addHook(hook{respond: f}) }

// OnMirrored has f called when the mirror begins to answer, in place of an upstream.
func (r *Request) OnMirrored(f func()) { r.addHook(hook{mirror: f}) }

// OnEvents has f called now and then with what an open watch was sent.
func (r *Request) OnEvents(f func(Events)) { r.addHook(hook{feed: f}) }

// OnEnd has f called when the request is over, however it ended.
func (r *Request) OnEnd(f func()) { r.addHook(hook{end: f}) }

// Sending records that the request is about to leave.
func (r *Request) Sending() {
	for _, h := range r.hooks {
		if h.send != nil {
			h.send()
		}
	}
}

// Unsent records that the request reached no upstream after all.
func (r *Request) Unsent() {
	for _, h := range r.hooks {
		if h.unsend != nil {
			h.unsend()
		}
	}
}

// Responded records an upstream's response.
func (r *Request) Responded(response *http.Response) {
	r.Status = response.StatusCode
	for _, h := range r.hooks {
		if h.respond != nil {
			h.respond(response)
		}
	}
}

// Mirroring records that the mirror answers.
func (r *Request) Mirroring() {
	r.Status, r.Mirror = http.StatusOK, Mirrored
	for _, h := range r.hooks {
		if h.mirror != nil {
			h.mirror()
		}
	}
}

// Fed records that a watch was sent events.
func (r *Request) Fed(events Events) {
	for _, h := range r.hooks {
		if h.feed != nil {
			h.feed(events)
		}
	}
}

// End records that the request is over. The latest hook hears first.
func (r *Request) End() {
	for _, f := range r.deferred {
		f()
	}
	for _, h := range slices.Backward(r.hooks) {
		if h.end != nil {
			h.end()
		}
	}
}

// WrapBody replaces a response's body. That of an upgrade stays writable.
func WrapBody(response *http.Response, wrap func(io.ReadCloser) io.ReadCloser) {
	socket, writable := response.Body.(io.Writer)
	response.Body = wrap(response.Body)
	if writable {
		response.Body = struct {
			io.ReadCloser
			io.Writer
		}{response.Body, socket}
	}
}
