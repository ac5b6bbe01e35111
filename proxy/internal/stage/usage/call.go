package usage

import (
	"context"
	"net/http"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// A Call is one request while it is counted.
type Call struct {
	row  *row
	seen *clientUse
	req  *exchange.Request
	// client is the context as it was before later stages gave the request theirs.
	client  context.Context
	settled bool
}

// Begin counts a request's arrival. End must follow.
func (t *Table) Begin(req *exchange.Request) *Call {
	c := &Call{req: req, client: req.Context()}
	c.row, c.seen = t.arrive(req)
	if req.Tally = c.row; req.Load != nil {
		c.row.followLoad(req)
	}
	// An outcome counts as soon as it is known, since the end may be far off.
	if req.Observed() {
		req.OnSend(func() { c.settle(true) })
	}
	if req.Kind == exchange.Watch || req.Kind == exchange.Stream {
		req.OnEvents(c.row.addEvents)
		req.OnResponse(func(*http.Response) { c.settle(true) })
		req.OnMirrored(func() { c.settle(true) })
	}
	return c
}

// End takes whether the answer was sent in full.
func (c *Call) End(whole bool) {
	c.settle(whole && c.req.Status != 0 && (c.req.Refusal == "" || c.client.Err() == nil))
	c.row.leave(c.req, c.seen)
	c.row.table.light.add(c.req, c.row.table.now())
}

func (c *Call) settle(received bool) {
	if c.settled {
		return
	}
	c.settled = true
	result, wait := c.req.Result(received)
	r := c.row
	r.mu.Lock()
	defer r.mu.Unlock()
	now, gains := r.table.now(), r.gains()
	gains.Queued += c.req.Queued
	gains.Counts = counted(gains.Counts, result, wait)
	r.tallyAt(now).endings[result.Ending]++
	if observed := c.req.ObservedRule; observed.Rule != "" {
		gains.ObservedRules = counted(gains.ObservedRules, observed, 0)
	}
	if c.req.InStorm() {
		if r.stormed = now; c.seen != nil {
			c.seen.stormed = now
		}
	}
}
