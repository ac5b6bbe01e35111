package main

import "testing"

func TestTheLargerAHeapTheLessOfItMayBeGarbage(t *testing.T) {
	const mib = 1 << 20
	for _, tt := range []struct {
		live, limit int64
		want        int
	}{
		{0, 0, 400}, {30 * mib, 0, 300}, {49 * mib, 0, 100}, {4096 * mib, 0, 100},
		{30 * mib, 4096 * mib, 300}, {30 * mib, 512 * mib, 200}, {5 * mib, 64 * mib, 100},
		{400 * mib, 4096 * mib, 100}, {900 * mib, 4096 * mib, 40}, {2400 * mib, 4096 * mib, 20},
	} {
		if got := gcPercent(tt.live, tt.limit); got != tt.want {
			t.Errorf("with %d MiB live of %d: %d%%, want %d%%", tt.live/mib, tt.limit/mib, got, tt.want)
		}
	}
}
