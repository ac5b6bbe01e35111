// Package stall cuts off a client that holds up a read or a write.
//
// A deadline that has passed cannot be taken back, and whether a call may go on is known only
// then. So a deadline is set only once it has passed.
package stall

import (
	"context"
	"sync"
	"time"
)

// A Guard times one call after another.
type Guard struct {
	limit       time.Duration
	setDeadline func(time.Time) error

	mu        sync.Mutex // a ResponseWriter must not be touched once its handler has returned
	timer     *time.Timer
	armed     bool
	heldUp    time.Duration
	extension *extension
}

// NewGuard takes a method of an http.ResponseController.
func NewGuard(limit time.Duration, setDeadline func(time.Time) error) *Guard {
	return &Guard{limit: limit, setDeadline: setDeadline}
}

// Extend lets calls outlast the limit, until ctx ends, if there is a place for
// them. Call it before Arm.
func (g *Guard) Extend(ctx context.Context, slowReaders *SlowReaders, workload string) {
	g.extension = &extension{slowReaders: slowReaders, workload: workload, wanted: ctx}
}

// Arm starts the time. Disarm must follow before the handler returns. Both do
// nothing on nil.
func (g *Guard) Arm() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.armed, g.heldUp = true, 0
	if g.timer == nil {
		g.timer = time.AfterFunc(g.limit, g.expire)
	} else {
		g.timer.Reset(g.limit)
	}
}

// Disarm stops the time.
func (g *Guard) Disarm() {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.armed = false
	g.timer.Stop()
	g.extension.end()
}

func (g *Guard) expire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.heldUp += g.limit
	switch {
	case !g.armed:
	case g.extension.grant(g.heldUp):
		g.timer.Reset(g.limit)
	default:
		_ = g.setDeadline(time.Now().Add(-time.Second)) // fails only for a response held in memory, which cannot stall
	}
}
