// Package meter measures every answer, whoever gave it: an upstream, a cache, a
// shared LIST or a refusal. It counts the bytes that leave, tells a load when its
// collection has come through, and tells a watch what its events cost.
package meter

import (
	"io"
	"net/http"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// Wrap puts the stage before next.
func Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		a := &answer{ResponseWriter: w, req: req}
		if req.Load != nil {
			a.followLoad()
		}
		if req.Kind == exchange.Watch && !req.Aggregated {
			a.feed = newFeed(req)
		}
		if req.Upgrades() {
			req.OnResponse(a.countSocket)
		}
		next(a, req)
	}
}

// An answer is the client's response writer.
type answer struct {
	http.ResponseWriter
	req          *exchange.Request
	fromUpstream bool  // kept only for a load
	feed         *feed // nil unless it is a watch
	object       object
}

func (a *answer) followLoad() {
	a.req.OnResponse(func(response *http.Response) {
		a.fromUpstream = true
		measure(response, a.req.Load)
	})
}

func (a *answer) WriteHeader(code int) {
	if load := a.req.Load; load != nil && code == http.StatusOK && !a.fromUpstream {
		load.Delivered(exchange.Delivery{Complete: true, FromMemory: true})
	}
	a.ResponseWriter.WriteHeader(code)
}

func (a *answer) Write(p []byte) (int, error) {
	n, err := a.ResponseWriter.Write(p)
	a.count(n)
	if kind := a.req.Kind; kind == exchange.Read || kind == exchange.Write {
		a.req.Size = a.object.add(p, a.Header())
	}
	return n, err
}

func (a *answer) count(bytes int) {
	if bytes == 0 {
		return
	}
	if a.req.Tally != nil {
		a.req.Tally.AddBytes(bytes)
	}
	if a.feed != nil {
		a.feed.add(bytes)
	}
}

// Unwrap gives later stages the client's other controls.
func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

// countSocket covers an upgrade, whose bytes pass the response writer by.
func (a *answer) countSocket(response *http.Response) {
	if response.StatusCode == http.StatusSwitchingProtocols {
		exchange.WrapBody(response, func(body io.ReadCloser) io.ReadCloser { return &countedBody{body, a.count} })
	}
}

type countedBody struct {
	io.ReadCloser
	count func(int)
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count(n)
	return n, err
}
