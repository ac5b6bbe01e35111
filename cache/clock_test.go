package cache

import (
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

// coarseClock takes the shortcut even in a bubble, where the test supplies the
// cycles.
func coarseClock(cycle uint64) *clock {
	c := &clock{start: time.Now(), coarse: true}
	c.refresh(cycle)
	return c
}

// Steps range from nanoseconds to the half hour of a paused process.
func TestCoarseClockIsExact(t *testing.T) {
	for _, megahertz := range []uint64{42, 1000, 5000} {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(1, megahertz))
			anyDuration := func() time.Duration { return time.Duration(rng.Int64N(2 << rng.IntN(41))) }
			c := coarseClock(0)
			for range 20_000 {
				deadline := c.now().add(anyDuration())
				time.Sleep(anyDuration())
				now := c.now()
				cycle := uint64(now) / 1000 * megahertz
				if got := c.reached(deadline, cycle); got != (now >= deadline) {
					t.Fatalf("%d MHz: reached(%d) = %v at %d", megahertz, deadline, got, now)
				}
			}
		})
	}
}

func TestWhenTheSystemClockIsRead(t *testing.T) {
	const stamp = 1 << 40
	for _, tt := range []struct {
		name       string
		deadline   time.Duration
		cycle      uint64
		refreshing bool
		want       bool
	}{
		{"fresh reading, far deadline", time.Minute, stamp + trustCycles - 1, false, false},
		{"fresh reading, near deadline", margin, stamp, false, true},
		{"old reading", time.Minute, stamp + trustCycles, false, true},
		{"counter went backwards", time.Minute, stamp - 1, false, true},
		{"another reader stalled while refreshing", time.Minute, stamp + trustCycles, true, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := coarseClock(stamp)
				c.refreshing.Store(tt.refreshing)
				// Only the system clock learns of this hour.
				time.Sleep(time.Hour)
				for range 2 {
					if got := c.reached(instant(tt.deadline), tt.cycle); got != tt.want {
						t.Errorf("reached = %v, want %v", got, tt.want)
					}
				}
			})
		})
	}
}

func TestShortcutIsTakenOnlyInRealTime(t *testing.T) {
	if got := New[int, int](1).clock.coarse; got != haveCycles {
		t.Errorf("in real time, coarse = %v, want %v", got, haveCycles)
	}
	synctest.Test(t, func(t *testing.T) {
		if New[int, int](1).clock.coarse {
			t.Error("in a bubble, coarse = true")
		}
	})
}

// A reading from long ago stands in for a pause, with the real counter.
func TestGetAfterPause(t *testing.T) {
	c := New[int, int](1)
	c.Set(1, 1, time.Minute)
	if _, ok := c.Get(1); !ok {
		t.Fatal("miss before the pause")
	}
	c.clock.start = c.clock.start.Add(-time.Hour)
	c.clock.stamp.Store(cycles() - trustCycles)
	if _, ok := c.Get(1); ok {
		t.Error("hit after the pause")
	}
}
