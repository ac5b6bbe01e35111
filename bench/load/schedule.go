// Package load sends bounded, measured traffic to a control plane.
//
// A [Schedule] is an open loop: it keeps its pace however slow the server is,
// and latency counts from when a request was due, so a stall cannot hide the
// requests that it held up. A [Loop] is a closed one, as a buggy client is.
// Only loads of collections are retried. A request fails
// after [Timeout] unless its caller sets another limit.
package load

import (
	"context"
	"sync"
	"time"
)

// A Schedule gives each of its clients a turn once per period.
type Schedule struct {
	Clients int
	Every   time.Duration
	For     time.Duration
	// Synchronized makes all clients act at the start of each period, instead
	// of evenly across it.
	Synchronized bool
}

// A Turn is one client's action in one period.
type Turn struct {
	Client, Round int
	Due           time.Time
}

// Run calls act in a goroutine for each turn, and returns once all have
// finished. It starts no more turns after ctx ends.
func (s Schedule) Run(ctx context.Context, act func(Turn)) {
	var turns sync.WaitGroup
	defer turns.Wait()
	start := time.Now()
	for n := 0; s.Clients > 0; n++ {
		turn := Turn{Client: n % s.Clients, Round: n / s.Clients}
		offset := s.Every * time.Duration(turn.Round)
		if !s.Synchronized {
			offset += s.Every * time.Duration(turn.Client) / time.Duration(s.Clients)
		}
		turn.Due = start.Add(offset)
		if offset >= s.For || !sleepUntil(ctx, turn.Due) {
			return
		}
		turns.Go(func() { act(turn) })
	}
}

// Measure records the request of each turn, which fails once timeout has passed since it was due.
func (s Schedule) Measure(ctx context.Context, into *Recorder, timeout time.Duration, send func(context.Context, Turn) error) {
	s.Run(ctx, func(turn Turn) {
		into.MeasureWithin(ctx, turn.Due, timeout, func(ctx context.Context) error { return send(ctx, turn) })
	})
}

func sleepUntil(ctx context.Context, due time.Time) bool {
	if wait := time.Until(due); wait > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
	return ctx.Err() == nil
}
