package suite

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/scenario"
)

func TestMain(m *testing.M) {
	load.BeHeartbeatsIfAsked()
	os.Exit(m.Run())
}

// At this size the timings mean nothing, so it checks the counts. Growth is left out, because it
// waits for garbage collections at any size.
func TestShortRunOfTheMirrorCountsWhatWasSent(t *testing.T) {
	short := scenario.Mirror{
		Setup: scenario.Setup{Nodes: 40, Hasty: true}, Pods: 10,
		Variants: []string{"own-node"}, StormFor: time.Second, Baseline: 200 * time.Millisecond,
		WatchFor: time.Second, ChangeRate: 10, SyncTimeout: time.Minute,
	}
	sections, err := measureMirror(t.Context(), t.Output(), short, []string{MirrorStorm, MirrorWatches, MirrorInformers})
	if err != nil {
		t.Fatal(err)
	}
	text := markdown("", sections)
	for want, count := range map[string]int{
		"| LISTs served | 100% |": 1, "| Events delivered, of 400 due | 400 |": 1, "| Events delivered twice | 0 |": 1,
		"| Informers synced, of 40 | 40 |": 1, "NaN": 0, "never": 0,
	} {
		if got := strings.Count(text, want); got != count {
			t.Errorf("the report has %q %d times, want %d:\n%s", want, got, count, text)
		}
	}
}

func TestAStartThatWasCutOffIsOnlyABound(t *testing.T) {
	run := func(seconds time.Duration, synced int) scenario.MassStart {
		return scenario.MassStart{Informers: 5, Synced: synced, Took: seconds * time.Second}
	}
	for _, tt := range []struct {
		ours, theirs scenario.MassStart
		want         []string
	}{
		{run(10, 5), run(20, 5), []string{"10 s", "direct: 20 s", "2x as fast", "3x as fast: **missed**"}},
		{run(10, 5), run(35, 1), []string{"10 s", "direct: at least 35 s", "at least 3.5x as fast", "3x as fast: met"}},
		{run(10, 5), run(20, 1), []string{"10 s", "direct: at least 20 s", "at least 2x as fast", "3x as fast: **not shown**"}},
		{run(10, 4), run(35, 1), []string{"at least 10 s", "direct: at least 35 s", "", "3x as fast: **missed**"}},
	} {
		if got := syncedAfter(tt.ours, tt.theirs)[1:]; !slices.Equal(got, tt.want) {
			t.Errorf("got %q, want %q", got, tt.want)
		}
	}
}

func TestOnlyStormsWithGzipAreJudged(t *testing.T) {
	storm := func(gzip bool, failed int) scenario.MirroredStorm {
		return scenario.MirroredStorm{Gzip: gzip, Lists: load.Summary{Sent: 3000, Failed: failed}, QuietCores: 1}
	}
	for _, tt := range []struct {
		storms []scenario.MirroredStorm
		want   []string
	}{
		{[]scenario.MirroredStorm{storm(true, 30), storm(false, 1500)}, []string{"LISTs served", "99%", "50%", "at least 99%: met"}},
		{[]scenario.MirroredStorm{storm(true, 31), storm(true, 0)}, []string{"LISTs served", "**98.9%**", "100%", "at least 99%: **missed**"}},
	} {
		if got := stormRows(tt.storms)[2]; !slices.Equal(got, tt.want) {
			t.Errorf("got %q, want %q", got, tt.want)
		}
	}
}
