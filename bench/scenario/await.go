package scenario

import (
	"context"
	"fmt"
	"time"
)

const (
	// longestWait bounds a wait for what should happen much sooner.
	longestWait  = 3 * time.Minute
	pollInterval = 250 * time.Millisecond
)

// await repeats check until it succeeds.
func await(ctx context.Context, check func() error) error {
	for start := time.Now(); ; pause(ctx, pollInterval) {
		switch err := check(); {
		case err == nil || ctx.Err() != nil:
			return ctx.Err()
		case time.Since(start) > longestWait:
			return fmt.Errorf("still after %s: %w", longestWait, err)
		}
	}
}

// awaitBriefly gives up without an error, since the figures show what was missing.
func awaitBriefly(ctx context.Context, limit time.Duration, done func() bool) {
	for end := time.Now().Add(limit); !done() && time.Now().Before(end) && ctx.Err() == nil; {
		pause(ctx, 50*time.Millisecond)
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
