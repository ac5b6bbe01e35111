package usage

import (
	"net/http"

	"seawall.dev/seawall/proxy/internal/exchange"
)

func strangerOf(req *exchange.Request) *exchange.Request {
	stranger := req.WithContext(req.Context())
	stranger.Caller, stranger.CallerLevel = exchange.Nobody, exchange.Lowest
	stranger.Client = exchange.Client{Workload: unidentified, Name: req.Source.Addr().String(), ByAddress: true}
	return stranger
}

// Unidentified counts a request that is being refused before its caller is known.
func (t *Table) Unidentified(req *exchange.Request, reason exchange.Reason) {
	stranger := strangerOf(req)
	stranger.Load, stranger.Refusal = nil, reason
	call := t.Begin(stranger)
	req.Tally = call.row
	call.settle(true)
	call.row.leave(stranger, call.seen)
}

// serveUnnamed counts a request whose token could not be looked up. What it is spared was decided
// for a stranger, and so is left out.
func (t *Table) serveUnnamed(w http.ResponseWriter, req *exchange.Request, next exchange.Handler) {
	var call *Call
	begin := func() {
		if call != nil {
			return
		}
		named := strangerOf(req)
		named.Spared, named.Forecast, named.ObservedRule = nil, exchange.Forecast{}, exchange.Result{}
		call = t.Begin(named)
		req.Tally = call.row
		req.OnEvents(call.row.addEvents)
		call.settle(req.Status != 0)
	}
	req.OnResponse(func(*http.Response) { begin() })
	defer req.Finally(func() {
		begin()
		call.End(true)
	})
	next(w, req)
}
