// Package watches knows every open watch, so that any of them can be ended
// cleanly. An informer resumes after a clean end, where a reset makes it relist.
package watches

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/status"
)

// A Watch is one that is open, or waiting for a seat.
type Watch struct {
	exchange.Sender
	end context.CancelFunc
}

// A Registry is the stage that tracks watches. The zero Registry is ready.
type Registry struct {
	mu     sync.Mutex
	open   map[*Watch]struct{}
	closed bool
}

var ended = status.TooManyRequests("watch-ended", "seawall ended this watch before it began. Watch again.")

// Wrap puts the stage before next.
func (r *Registry) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.Kind != exchange.Watch {
			next(w, req)
			return
		}
		client := req.Context()
		ctx, cancel := context.WithCancel(client)
		watch := &Watch{Sender: req.Sender(), end: cancel}
		defer r.remove(watch)
		if r.add(watch) {
			req.Request = req.Request.WithContext(ctx)
			next(w, req)
		}
		if req.Status == 0 && client.Err() == nil {
			ended.Write(w, req)
		}
	}
}

func (r *Registry) add(watch *Watch) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.open == nil {
		r.open = map[*Watch]struct{}{}
	}
	r.open[watch] = struct{}{}
	return !r.closed
}

func (r *Registry) remove(watch *Watch) {
	watch.end()
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.open, watch)
}

// End ends the watches that chosen picks.
func (r *Registry) End(chosen func(*Watch) bool) {
	r.mu.Lock()
	open := slices.Collect(maps.Keys(r.open))
	r.mu.Unlock()
	for _, watch := range open {
		if chosen(watch) {
			watch.end()
		}
	}
}

// Close ends every watch, and each later one.
func (r *Registry) Close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.End(func(*Watch) bool { return true })
}
