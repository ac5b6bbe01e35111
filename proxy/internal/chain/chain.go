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

// A Step is one stage's place in the order. A stage may have several.
type Step struct {
	// Stage is the name of its package.
	Stage string

	decide func(*exchange.Request) *status.Refusal
	wrap   func(next exchange.Handler) exchange.Handler
}

// Note is a step that adds to the record of every request.
func Note(stage string, note func(*exchange.Request)) Step {
	return Step{Stage: stage, decide: func(req *exchange.Request) *status.Refusal {
		note(req)
		return nil
	}}
}

// Check is a step that may hinder a request. It need not mind the gate: it never
// sees break-glass, and under --observe its refusal is only recorded, unless it is vital
// or ordered.
func Check(stage string, check func(*exchange.Request) *status.Refusal) Step {
	return Step{Stage: stage, decide: func(req *exchange.Request) *status.Refusal {
		if req.Exempt() {
			return nil
		}
		refusal := check(req)
		if refusal == nil || !refusal.Vital && !req.Enforce(refusal.Reason) {
			return nil
		}
		return refusal
	}}
}

// Serve is a step that needs the client itself: it reads, waits or answers. Before
// any measure it must ask the request's Enforce.
func Serve(stage string, wrap func(next exchange.Handler) exchange.Handler) Step {
	return Step{Stage: stage, wrap: wrap}
}

// Wrap puts the step before next.
func (s Step) Wrap(next exchange.Handler) exchange.Handler {
	if s.wrap != nil {
		return s.wrap(next)
	}
	return Chain{s}.decideBefore(next)
}

// A Chain is steps in order, of which the last answers.
type Chain []Step

// Steps returns the steps alone, for a request that is already on its way.
func (c Chain) Steps() (handler exchange.Handler) {
	end := len(c)
	for i, step := range slices.Backward(c) {
		if step.wrap != nil {
			handler, end = step.wrap(c[i+1:end].decideBefore(handler)), i
		}
	}
	return c[:end].decideBefore(handler)
}

// decideBefore runs steps that decide in one frame, since a watch over HTTP/1 keeps the chain's stack.
func (c Chain) decideBefore(next exchange.Handler) exchange.Handler {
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
func (c Chain) Handler(gate exchange.Gate) exchange.Handler {
	handler := c.Steps()
	return func(w http.ResponseWriter, req *exchange.Request) {
		req.Gate = gate
		response, suspends := w.(suspender)
		req.Unwinds = suspends
		suspended := false
		defer func() {
			if !suspended {
				req.End()
			}
		}()
		if handler(w, req); req.Sequel() != nil {
			suspended = true
			response.Suspend(func(wake func()) (over bool) {
				over = true // also if it panics
				defer func() {
					if over {
						req.End()
					}
				}()
				return req.Sequel()(wake)
			})
		}
	}
}

// A suspender is a response that can outlast its handler.
type suspender interface{ Suspend(exchange.Sequel) }

// Rehearse returns what an enforcing seawall would tell a request whose caller is
// set, or nil. It goes on after a refusal, so that the rehearsal has every reason.
func (c Chain) Rehearse(req *exchange.Request, rehearsal *exchange.Rehearsal) (first *status.Refusal) {
	req.Rehearsal = rehearsal
	for _, step := range c {
		if step.decide != nil {
			first = cmp.Or(first, step.decide(req))
		}
	}
	return first
}

// Split returns the steps before the first of a stage, and the rest.
func (c Chain) Split(stage string) (before, rest Chain) {
	i := slices.IndexFunc(c, func(step Step) bool { return step.Stage == stage })
	return c[:i], c[i:]
}

// Observe takes a request that was served long ago through the steps that decide. They
// count it and spend for it as they would under --observe.
func (c Chain) Observe(req *exchange.Request) {
	req.Gate.Observing = true
	for _, step := range c {
		if step.decide != nil {
			_ = step.decide(req) // only a shortage of memory refuses an observed request
		}
	}
}
