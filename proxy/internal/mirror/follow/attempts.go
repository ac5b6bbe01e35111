package follow

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// The pause after a failure doubles from the first to the second.
	retryPause, longestPause = 250 * time.Millisecond, 4 * time.Second
	// giveUpAfter outlasts the moment in which an apiserver that has just started refuses everyone.
	giveUpAfter = 10 * time.Second
)

// attempts are those of one task. The LISTs and the watches each have their own, since an
// apiserver may allow the one and refuse the other.
type attempts struct {
	lastPause    time.Duration
	failingSince time.Time
}

func (a *attempts) reset() { *a = attempts{} }

// keepFailing takes an outcome, and reports whether it is time to give up.
func (a *attempts) keepFailing(failed bool) bool {
	if !failed {
		a.failingSince = time.Time{}
	} else if a.failingSince.IsZero() {
		a.failingSince = time.Now()
	}
	return failed && time.Since(a.failingSince) >= giveUpAfter
}

func (a *attempts) pauseAfter(failure error) time.Duration {
	if failure == nil || errors.Is(failure, ErrNoApiserver) { // that one cost nobody anything
		a.lastPause = 0
	}
	if failure == nil {
		return 0
	}
	a.lastPause = min(max(2*a.lastPause, retryPause), longestPause)
	return wait.Jitter(a.lastPause, 0.5)
}

func pause(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
