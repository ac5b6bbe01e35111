// Package flight lets concurrent callers share one call. Unlike singleflight,
// a follower can leave early, and the leader's panic stays the leader's.
package flight

import (
	"context"
	"sync"
)

// A Group holds the calls in progress. The zero Group is ready to use.
type Group[K comparable, V any] struct {
	mu    sync.Mutex
	calls map[K]*call[V]
}

type call[V any] struct {
	done  chan struct{}
	value V
}

// Do runs f, or waits for the run that is already in progress under key. A
// follower gets the zero value if ctx ends or the leader panics.
func (g *Group[K, V]) Do(ctx context.Context, key K, f func() V) (value V, led bool) {
	g.mu.Lock()
	if running, ok := g.calls[key]; ok {
		g.mu.Unlock()
		select {
		case <-running.done:
			return running.value, false
		case <-ctx.Done():
			return value, false
		}
	}
	if g.calls == nil {
		g.calls = map[K]*call[V]{}
	}
	own := &call[V]{done: make(chan struct{})}
	g.calls[key] = own
	g.mu.Unlock()

	defer func() {
		g.mu.Lock()
		delete(g.calls, key)
		g.mu.Unlock()
		close(own.done)
	}()
	own.value = f()
	return own.value, true
}
