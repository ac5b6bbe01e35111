// Package stall cuts off a client that holds up a read or a write.
//
// A deadline would do, but over HTTP/2 each change of one is a message to the
// connection's goroutine. So a deadline is set only once it has passed.
package stall

import (
	"sync"
	"time"
)

// A Guard times one call after another.
type Guard struct {
	limit       time.Duration
	setDeadline func(time.Time) error
	timer       *time.Timer

	mu    sync.Mutex // a ResponseWriter must not be touched once its handler has returned
	armed bool
}

// NewGuard takes a method of an http.ResponseController.
func NewGuard(limit time.Duration, setDeadline func(time.Time) error) *Guard {
	return &Guard{limit: limit, setDeadline: setDeadline}
}

// Arm starts the time. Disarm must follow before the handler returns. Both do
// nothing on nil.
func (g *Guard) Arm() {
	if g == nil {
		return
	}
	g.setArmed(true)
	if g.timer == nil {
		g.timer = time.AfterFunc(g.limit, g.expire)
	} else {
		g.timer.Reset(g.limit)
	}
}

// Disarm stops the time.
func (g *Guard) Disarm() {
	if g != nil {
		g.timer.Stop()
		g.setArmed(false)
	}
}

func (g *Guard) setArmed(armed bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.armed = armed
}

func (g *Guard) expire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.armed {
		_ = g.setDeadline(time.Now().Add(-time.Second)) // fails only for a response held in memory, which cannot stall
	}
}
