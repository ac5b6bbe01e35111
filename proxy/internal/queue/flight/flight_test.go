package flight

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestFollowers(t *testing.T) {
	for _, tt := range []struct {
		name         string
		leaderPanics bool
		patience     time.Duration
		want         int
	}{
		{"share the value", false, time.Hour, 7},
		{"may leave early", false, time.Millisecond, 0},
		{"survive the leader's panic", true, time.Hour, 0},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var group Group[string, int]
				go func() {
					defer func() { _ = recover() }()
					group.Do(t.Context(), "key", func() int {
						if time.Sleep(time.Second); tt.leaderPanics {
							panic("lost")
						}
						return 7
					})
				}()
				synctest.Wait()
				ctx, cancel := context.WithTimeout(t.Context(), tt.patience)
				defer cancel()
				if got, led := group.Do(ctx, "key", func() int { return -1 }); got != tt.want || led {
					t.Errorf("Do = %d, %v; want %d as a follower", got, led, tt.want)
				}
				time.Sleep(time.Second)
				if _, led := group.Do(ctx, "key", func() int { return 1 }); !led {
					t.Error("a finished call was joined")
				}
			})
		})
	}
}
