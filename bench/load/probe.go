package load

import (
	"context"
	"time"
)

// A Probe is a light request on a schedule, which shows what other traffic
// does to the clients that send it.
type Probe struct {
	Name    string
	Clients int
	Every   time.Duration
	Send    func(context.Context, Turn) error
}

// Run records turns until stop is closed or limit has passed, and then lets
// those in flight finish.
func (p Probe) Run(ctx context.Context, into *Recorder, limit time.Duration, stop <-chan struct{}) {
	scheduling, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-stop:
			cancel()
		case <-scheduling.Done():
		}
	}()
	Schedule{Clients: p.Clients, Every: p.Every, For: limit}.Run(scheduling, func(turn Turn) {
		into.Measure(ctx, turn.Due, func(ctx context.Context) error { return p.Send(ctx, turn) })
	})
}
