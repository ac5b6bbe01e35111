package stall

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const limit = 15 * time.Second

// heldUp returns how long a call that would take so long was allowed.
func heldUp(ctx context.Context, p *SlowReaders, workload string, takes time.Duration) time.Duration {
	began, cutOff := time.Now(), make(chan struct{})
	g := NewGuard(limit, func(time.Time) error { close(cutOff); return nil })
	g.Extend(ctx, p, workload)
	g.Arm()
	defer g.Disarm()
	select {
	case <-cutOff:
	case <-time.After(takes):
	}
	return time.Since(began)
}

func TestSlowReadersHavePlacesForOnlySoMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, workloads := NewSlowReaders(4), []string{"a", "a", "a", "b", "c", "d"}
		for range 2 { // the places come back
			got := make([]time.Duration, len(workloads))
			var calls sync.WaitGroup
			for i, workload := range workloads {
				calls.Go(func() { got[i] = heldUp(t.Context(), p, workload, time.Hour) })
				time.Sleep(time.Second)
			}
			calls.Wait()
			if want := []time.Duration{Longest, Longest, limit, Longest, Longest, limit}; !slices.Equal(got, want) {
				t.Errorf("%v were allowed %v, want %v", workloads, got, want)
			}
		}
		if p.taken != 0 || len(p.byWorkload) != 0 {
			t.Errorf("%d places stay taken, by %v", p.taken, p.byWorkload)
		}
	})
}

func TestAnExtensionEndsSoonAfterItsRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*limit+time.Second)
		defer cancel()
		if got := heldUp(ctx, NewSlowReaders(2), "a", time.Hour); got != 3*limit {
			t.Errorf("it was allowed %v, want %v", got, 3*limit)
		}
	})
}
