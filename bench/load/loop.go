package load

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
)

// A Loop repeats an action as soon as the last one has finished.
type Loop struct {
	Workers int
	For     time.Duration
	// MaxPerSecond caps all workers together, and so bounds the total.
	MaxPerSecond int
}

// Run returns once the time is up, or ctx has ended, and every call of act has
// finished.
func (l Loop) Run(ctx context.Context, act func()) {
	ctx, cancel := context.WithTimeout(ctx, l.For)
	defer cancel()
	limiter := rate.NewLimiter(rate.Limit(l.MaxPerSecond), l.Workers)
	var workers sync.WaitGroup
	for range l.Workers {
		workers.Go(func() {
			for limiter.Wait(ctx) == nil {
				act()
			}
		})
	}
	workers.Wait()
}

// setupConcurrency keeps preparation from becoming a storm itself.
const setupConcurrency = 8

// ForEach calls do for 0 to n-1, a few at a time, and stops at the first error.
func ForEach(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(setupConcurrency)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return do(running, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
