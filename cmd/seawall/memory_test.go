package main

import (
	"log/slog"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestWhereTheMemoryLimitComesFrom(t *testing.T) {
	none := func() (uint64, error) { return 0, memlimit.ErrNoLimit }
	for _, tt := range []struct {
		flag   string
		cgroup memlimit.Provider
		want   int64 // or -1 for an error
	}{
		{"", memlimit.Limit(1 << 30), 1 << 30}, {"", none, 0}, {"", memlimit.Limit(16 << 30), 4 << 30}, {"6Gi", none, 6 << 30},
		{"512Mi", memlimit.Limit(1 << 30), 512 << 20}, {"0", memlimit.Limit(1 << 30), 0},
		{"512", none, -1}, {"512MB", none, -1}, {"-1Gi", none, -1},
	} {
		if got, err := memoryLimit(tt.flag, tt.cgroup, memlimit.Limit(8<<30), slog.New(slog.DiscardHandler)); (err != nil) != (tt.want < 0) || got != max(tt.want, 0) {
			t.Errorf("--memory-limit=%s: %d, %v; want %d", tt.flag, got, err, tt.want)
		}
	}
}
