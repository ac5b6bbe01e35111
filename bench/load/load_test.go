package load

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestScheduleKeepsItsPaceWhileTheServerHangs(t *testing.T) {
	for _, tt := range []struct {
		name         string
		synchronized bool
		lastDue      time.Duration
	}{
		{"spread", false, 2750 * time.Millisecond},
		{"synchronized", true, 2 * time.Second},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var recorder Recorder
				start := time.Now()
				schedule := Schedule{Clients: 4, Every: time.Second, For: 3 * time.Second, Synchronized: tt.synchronized}
				schedule.Run(t.Context(), func(turn Turn) {
					recorder.Measure(t.Context(), turn.Due, func(ctx context.Context) error {
						<-ctx.Done()
						return ctx.Err()
					})
				})
				if got := recorder.Summary(); got.Sent != 12 || got.Failures[TimedOut].Count != 12 {
					t.Errorf("summary = %+v, want 12 requests, all timed out", got)
				}
				if got, want := time.Since(start), tt.lastDue+Timeout; got != want {
					t.Errorf("ran for %s, want %s", got, want)
				}
			})
		})
	}
}

func TestScheduleStopsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		var turns atomic.Int32
		Schedule{Clients: 1, Every: time.Second, For: time.Hour}.Run(ctx, func(Turn) { turns.Add(1) })
		if got := turns.Load(); got != 3 {
			t.Errorf("turns = %d, want 3", got)
		}
	})
}

func TestLoopIsBoundedWhenAnswersAreInstant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		Loop{Workers: 4, For: 2 * time.Second, MaxPerSecond: 100}.Run(t.Context(), func() { calls.Add(1) })
		if got := calls.Load(); got < 200 || got > 204 {
			t.Errorf("calls = %d, want 200 and at most one more for each worker", got)
		}
	})
}

func TestSummaryCountsFromTheDueTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recorder Recorder
		outcomes := map[int]error{7: apierrors.NewTooManyRequests("slow down", 1), 8: errors.New("reset")}
		for late := 1; late <= 100; late++ {
			due := time.Now().Add(-time.Duration(late) * time.Millisecond)
			recorder.Measure(t.Context(), due, func(context.Context) error { return outcomes[late] })
		}
		got := recorder.Summary()
		if got.P50 != 50*time.Millisecond || got.P99 != 99*time.Millisecond {
			t.Errorf("p50, p99 = %s, %s, want 50ms, 99ms", got.P50, got.P99)
		}
		if got.Failed != 2 || got.Failures[Throttled].Count != 1 || got.Failures[Other].Count != 1 {
			t.Errorf("failures = %v, want one 429 and one other", got.Failures)
		}
	})
}

func TestForEachStopsAtTheFirstError(t *testing.T) {
	failure := errors.New("refused")
	var calls atomic.Int32
	err := ForEach(t.Context(), 1000, func(context.Context, int) error {
		calls.Add(1)
		return failure
	})
	if !errors.Is(err, failure) || calls.Load() > setupConcurrency+1 {
		t.Errorf("error %v after %d calls, want %v after at most %d", err, calls.Load(), failure, setupConcurrency+1)
	}
}
