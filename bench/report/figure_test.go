package report

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

// wantRow checks a figure's cells after its label, and that it counts as missed exactly if it is marked so.
func wantRow(t *testing.T, f Figure, want ...string) {
	t.Helper()
	table := TableOf(f)
	if got := table.Rows[1][1:]; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	err := Judge([]Section{{Table: table}})
	if marked := strings.HasSuffix(want[len(want)-1], "**"); errors.Is(err, ErrMissed) != marked {
		t.Errorf("%q is judged: %v", want, err)
	}
}

func TestFiguresAreJudgedByTheirMedianRatio(t *testing.T) {
	ours, theirs := Samples{1000, 4000, 2000}, Samples{4000, 5000, 20_000}
	for _, tt := range []struct {
		target      Target
		ratio, goal string
	}{
		{Costs(0.25), "0.25x (0.1 to 0.8)", "at most 0.25x: met"},
		{Costs(0.249), "0.25x (0.1 to 0.8)", "at most 0.249x: **missed**"},
		{AsFast(4), "4x (1.25 to 10) as fast", "4x as fast: met"},
		{AsFast(5), "4x (1.25 to 10) as fast", "5x as fast: **missed**"},
		{AtMost(1999), "0.25x (0.1 to 0.8)", "at most 2 µs: **missed**"},
		{NoTarget, "0.25x (0.1 to 0.8)", ""},
		{AtLeast(2000), "0.25x (0.1 to 0.8)", "at least 2 µs: met"},
	} {
		wantRow(t, Against("CPU", Microseconds, ours, theirs, "peer", tt.target), "2 µs (1 to 4)", "peer: 5 µs (4 to 20)", tt.ratio, tt.goal)
	}
}

func TestTargetsOfStormsAndHonestTraffic(t *testing.T) {
	harmless := CostsOr(1.5, 0.2e9)
	against := func(u Unit, ours, theirs Samples, target Target) Figure {
		return Against("", u, ours, theirs, "direct", target)
	}
	wantRow(t, against(Seconds, Samples{0.2e9}, Samples{0.01e9}, harmless), "0.2 s", "direct: 0.01 s", "20x", "at most 1.5x, or 0.2 s more: met")
	wantRow(t, against(Seconds, Samples{1.6e9}, Samples{1e9}, harmless), "1.6 s", "direct: 1 s", "1.6x", "at most 1.5x, or 0.2 s more: **missed**")
	wantRow(t, against(Seconds, Samples{1.6e9}, nil, harmless), "1.6 s", "", "", "at most 1.5x, or 0.2 s more: not compared")
	wantRow(t, against(Plain, Samples{89}, Samples{100}, Yields(0.9)), "89", "direct: 100", "0.89x", "at least 0.9x: **missed**")
	wantRow(t, against(Plain, Samples{0, 0, 0}, Samples{7}, NoneEver), "0", "direct: 7", "", "none in any run: met")
	wantRow(t, against(Plain, Samples{0, 1, 0}, Samples{0, 0, 0}, NoneEver), "0 (0 to 1)", "direct: 0", "", "none in any run: **missed**")
	wantRow(t, against(Seconds, Samples{Never, 2e9, Never}, nil, AtMost(15*time.Second)), "never (2 to never)", "", "", "at most 15 s: **missed**")
}

func TestARunThatWasCutOffIsOnlyABound(t *testing.T) {
	against := func(theirs time.Duration, oursCutOff, theirsCutOff bool) Figure {
		f := Against("", Seconds, Once(10*time.Second), Once(theirs*time.Second), "direct", AsFast(3))
		f.OursCutOff, f.TheirsCutOff = oursCutOff, theirsCutOff
		return f
	}
	wantRow(t, against(20, false, false), "10 s", "direct: 20 s", "2x as fast", "3x as fast: **missed**")
	wantRow(t, against(35, false, true), "10 s", "direct: at least 35 s", "at least 3.5x as fast", "3x as fast: met")
	wantRow(t, against(20, false, true), "10 s", "direct: at least 20 s", "at least 2x as fast", "3x as fast: **not shown**")
	wantRow(t, against(35, true, true), "at least 10 s", "direct: at least 35 s", "", "3x as fast: **missed**")
}
