package scenario

import (
	"slices"
	"testing"

	"seawall.dev/seawall/bench/load"
)

func TestOnlyStormsWithGzipAreJudged(t *testing.T) {
	storm := func(gzip bool, failed int) mirroredStorm {
		return mirroredStorm{
			trial:   &trial{quiet: leasesWith(0), disturbed: leasesWith(0)},
			variant: variant{list: load.List{Gzip: gzip}}, lists: load.Summary{Sent: 3000, Failed: failed}, quietCores: 1,
		}
	}
	for _, tt := range []struct {
		storms []mirroredStorm
		want   []string
		missed int
	}{
		{[]mirroredStorm{storm(true, 30), storm(false, 1500)}, []string{"LISTs served", "99%", "50%", "at least 99%: met"}, 0},
		{[]mirroredStorm{storm(true, 31), storm(true, 0)}, []string{"LISTs served", "**98.9%**", "100%", "at least 99%: **missed**"}, 1},
	} {
		if got := variantsTable(tt.storms); !slices.Equal(got.Rows[2], tt.want) || len(got.Missed) != tt.missed {
			t.Errorf("got %q and the misses %q, want %q and %d", got.Rows[2], got.Missed, tt.want, tt.missed)
		}
	}
}
