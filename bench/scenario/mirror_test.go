package scenario

import (
	"slices"
	"testing"
	"time"

	"seawall.dev/seawall/bench/load"
)

func TestADuplicateDoesNotHideALostEvent(t *testing.T) {
	w := &watchers{logs: make([]watchLog, 2)}
	// The write of the third change timed out, although it was applied.
	for i, stamps := range [][]load.Stamp{{1, 2, 3}, {1, 1}} {
		for _, stamp := range stamps {
			w.logs[i].add(arrival{stamp, time.Duration(stamp)})
			w.received.Add(1)
		}
	}
	served := []load.Stamp{1, 2}
	want := deliveries{Due: 4, Lost: 1, Duplicated: 1, Wronged: 1, DelayP50: 1, DelayP99: 3}
	if got := w.deliveries(served); got != want || w.haveAll(served) {
		t.Errorf("got %+v, want %+v and not all", got, want)
	}
}

func TestCoresAreOfTheirWindowAlone(t *testing.T) {
	start := time.Now()
	at := func(seconds float64) time.Time { return start.Add(time.Duration(seconds * float64(time.Second))) }
	trace := cpuTrace{{at(0), 0}, {at(1), 2 * time.Second}, {at(3), 3 * time.Second}, {at(4), 5 * time.Second}}
	if got := trace.cores(at(1.1), at(3.1)); got != 0.5 {
		t.Errorf("cores = %g, want 0.5", got)
	}
}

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
