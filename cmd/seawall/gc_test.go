package main

import "testing"

func TestOnlyASmallHeapIsCollectedLessOften(t *testing.T) {
	const mib = 1 << 20
	for _, tt := range []struct {
		live, limit int64
		want        int
	}{
		{0, 0, 400}, {30 * mib, 0, 300}, {49 * mib, 0, 100}, {4096 * mib, 0, 100},
		{30 * mib, 4096 * mib, 300}, {30 * mib, 512 * mib, 200}, {5 * mib, 64 * mib, 100},
	} {
		if got := gcPercent(tt.live, tt.live/2, tt.limit); got != tt.want {
			t.Errorf("with %d MiB live of %d: %d%%, want %d%%", tt.live/mib, tt.limit/mib, got, tt.want)
		}
	}
}

func TestAHeapOfCopiesGathersLittleGarbage(t *testing.T) {
	const mib = 1 << 20
	for scanned, want := range map[int64]int{50 * mib: 25, 300 * mib: 50, 800 * mib: 100} {
		if got := gcPercent(1500*mib, scanned, 4096*mib); got != want {
			t.Errorf("with %d MiB to scan: %d%%, want %d%%", scanned/mib, got, want)
		}
	}
}
