// Package chain runs stages in order: all of them for a request that is served, and
// those that decide for one that is only asked about. Both get the same decisions,
// because both go through the same steps.
package chain

import (
	"cmp"
	"net/http"
	"slices"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// A Wrapper puts a stage before the rest of the chain.
type Wrapper = func(next exchange.Handler) exchange.Handler

// A Stage has up to three steps, which run in this order. Note and Check decide: they do no I/O.
type Stage struct {
	// Name is that of its package.
	Name string
	// Note adds to the record of every request.
	Note func(*exchange.Request)
	// Check may hinder a request. It need not mind the gate: it never sees break-glass, and under
	// --observe its refusal is only recorded, unless it is vital or ordered.
	Check func(*exchange.Request) *status.Refusal
	// Serve needs the client itself: it reads, waits or answers. Before any measure it must ask the
	// request's Enforce.
	Serve Wrapper
}

func (s *Stage) decide(req *exchange.Request) *status.Refusal {
	if s.Note != nil {
		s.Note(req)
	}
	if s.Check == nil || req.Exempt() {
		return nil
	}
	refusal := s.Check(req)
	if refusal == nil || !refusal.Vital && !req.Enforce(refusal.Reason) {
		return nil
	}
	return refusal
}

// Wrap puts the stage before next.
func (s Stage) Wrap(next exchange.Handler) exchange.Handler { return Chain{s}.before(next) }

// A Chain is stages in order, of which the last answers.
type Chain []Stage

// Steps returns the stages alone, for a request that is already on its way.
func (c Chain) Steps() exchange.Handler { return c.before(nil) }

func (c Chain) before(next exchange.Handler) exchange.Handler {
	end := len(c)
	for i, stage := range slices.Backward(c) {
		if stage.Serve != nil {
			next, end = stage.Serve(c[i+1:end].decideBefore(next)), i+1
		}
	}
	return c[:end].decideBefore(next)
}

// decideBefore runs the steps that decide in one frame, which keeps stacks small.
func (c Chain) decideBefore(next exchange.Handler) exchange.Handler {
	c = slices.DeleteFunc(slices.Clone(c), func(s Stage) bool { return s.Note == nil && s.Check == nil })
	if len(c) == 0 {
		return next
	}
	return func(w http.ResponseWriter, req *exchange.Request) {
		for i := range c {
			if refusal := c[i].decide(req); refusal != nil {
				refusal.Write(w, req)
				return
			}
		}
		next(w, req)
	}
}

// Handler returns the way of a request that is served.
func (c Chain) Handler() exchange.Handler {
	handler := c.Steps()
	return func(w http.ResponseWriter, req *exchange.Request) {
		response, suspends := w.(suspender)
		if req.CanSuspend = true; !suspends {
			response = waiting{}
		}
		suspended := false
		defer func() {
			if !suspended {
				req.End()
			}
		}()
		if handler(w, req); req.Resume() != nil {
			suspended = true
			response.Suspend(func(wake func()) (over bool) {
				over = true // also if it panics
				defer func() {
					if over {
						req.End()
					}
				}()
				return req.Resume()(wake)
			})
		}
	}
}

// A suspender is a response that can outlast its handler.
type suspender interface{ Suspend(exchange.ResumeFunc) }

// waiting stands in where it cannot, as over HTTP/1. The chain has returned, so its stack is not kept.
type waiting struct{}

func (waiting) Suspend(resume exchange.ResumeFunc) { exchange.RunToEnd(resume) }

// Explain returns what an enforcing seawall would tell a request whose caller is
// set, or nil. It goes on after a refusal, so that the explanation has every reason.
func (c Chain) Explain(req *exchange.Request, explanation *exchange.Explanation) (first *status.Refusal) {
	req.Explanation = explanation
	for i := range c {
		first = cmp.Or(first, c[i].decide(req))
	}
	return first
}

// Split returns the stages before the first of a name, and the rest.
func (c Chain) Split(name string) (before, rest Chain) {
	i := slices.IndexFunc(c, func(s Stage) bool { return s.Name == name })
	return c[:i], c[i:]
}

// Observe takes a request that was served long ago through the steps that decide. They
// count it and spend for it as they would under --observe.
func (c Chain) Observe(req *exchange.Request) {
	req.Gate.Observing = true
	for i := range c {
		_ = c[i].decide(req) // only a shortage of memory refuses an observed request
	}
}
