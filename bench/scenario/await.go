package scenario

import (
	"context"
	"fmt"
	"time"
)

const (
	// patience bounds a wait for what should happen much sooner.
	patience     = 3 * time.Minute
	pollInterval = 250 * time.Millisecond
)

// await repeats check until it succeeds, and returns how long that took.
func await(ctx context.Context, check func() error) (time.Duration, error) {
	start := time.Now()
	for {
		err := check()
		waited := time.Since(start)
		switch {
		case err == nil || ctx.Err() != nil:
			return waited, ctx.Err()
		case waited > patience:
			return waited, fmt.Errorf("still after %s: %w", patience, err)
		}
		pause(ctx, pollInterval)
	}
}
