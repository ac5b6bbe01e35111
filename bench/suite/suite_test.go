package suite

import (
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/scenario"
)

// The parts left out take minutes at any size.
func TestShortRunReportsEveryContender(t *testing.T) {
	short := Suite{Parts: []string{"proxies", "apiserver", "watches"}, Out: t.TempDir(), Rounds: 1, Turn: 10 * time.Millisecond, Watches: 100, SteadyRate: 100}
	if err := short.Run(t.Context(), t.Output()); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(short.Out, reportFile))
	for want, count := range map[string]int{"| haproxy: ": 7, "| ReverseProxy: ": 7, "| apiserver: ": 2, "| at most ": 8, "NaN": 0, "Inf": 0} {
		if got := strings.Count(string(text), want); got != count {
			t.Errorf("the report has %q %d times, want %d (%v)", want, got, count, err)
		}
	}
}

// At this size the verdicts mean nothing, so it only counts them.
func TestShortRunJudgesEveryStormAndHonestLoad(t *testing.T) {
	setup := scenario.Setup{Nodes: 10, Hasty: true}
	short := Suite{
		Parts: []string{"replicas", "other-storms", "harm", "informers", "cold-reviews"}, Out: t.TempDir(), Rounds: 1,
		Replicas: scenario.ListStorm{Setup: setup, Pods: 10, Replicas: 2, Interval: time.Second, Duration: time.Second, Baseline: time.Second},
		OtherStorms: scenario.OtherStorms{
			Setup: setup, Pods: 10, Storms: []string{"get", "write", "watch", "abandoned-table"}, Duration: time.Second, Baseline: time.Second,
			ObjectKB: 1, GetInterval: time.Second, WriteRate: 10, ChangeRate: 10,
		},
		Harm:        scenario.Harm{Setup: setup, Cases: []string{"slow-watch"}, Routes: scenario.PlainRouteNames(), WatchEvents: 10, WatchInterval: time.Millisecond},
		Informers:   scenario.Informers{Setup: setup, Pods: 10, Services: 1, Baseline: time.Second, SyncTimeout: time.Minute},
		ColdReviews: scenario.ColdReviews{Setup: setup, Baseline: time.Second},
	}
	if err := short.Run(t.Context(), t.Output()); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(short.Out, reportFile))
	for want, count := range map[string]int{
		"| at most 1.5x": 2, "| at most 1.2x": 1, "| at least 0.8x": 1, "| at most 5x": 4, "| at most 15 s": 4, "| patient agents: ": 1, "| patient agents: 0": 0,
		"| The culprit's leader leases late": 5, "requests served, of 10 | 10 | direct: 10 |": 3, "NaN": 0,
	} {
		if got := strings.Count(string(text), want); got != count {
			t.Errorf("the report has %q %d times, want %d (%v)", want, got, count, err)
		}
	}
}

func TestFiguresAreJudgedByTheirMedianRatio(t *testing.T) {
	ours, theirs := samples{1000, 4000, 2000}, samples{4000, 5000, 20_000}
	for _, tt := range []struct {
		target      target
		ratio, goal string
	}{
		{costs(0.25), "0.25x (0.1 to 0.8)", "at most 0.25x: met"},
		{costs(0.249), "0.25x (0.1 to 0.8)", "at most 0.249x: **missed**"},
		{asFast(4), "4x (1.25 to 10) as fast", "4x as fast: met"},
		{asFast(5), "4x (1.25 to 10) as fast", "5x as fast: **missed**"},
		{atMost(1999), "0.25x (0.1 to 0.8)", "at most 2 µs: **missed**"},
		{target{}, "0.25x (0.1 to 0.8)", ""},
	} {
		want := []string{"CPU", "2 µs (1 to 4)", "peer: 5 µs (4 to 20)", tt.ratio, tt.goal}
		if got := (figure{"CPU", microseconds, ours, theirs, "peer", tt.target}).cells(); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEachContenderGoesFirstInTurn(t *testing.T) {
	var order []int
	results, err := inTurns(3, everyProxy, func(which int) (float64, error) {
		order = append(order, which)
		return float64(len(order)), nil
	})
	if err != nil || !slices.Equal(order, []int{0, 1, 2, 1, 2, 0, 2, 0, 1}) || !slices.Equal(results[seawall], samples{1, 6, 8}) {
		t.Errorf("order %v gave %v, %v", order, results, err)
	}
}

func TestGoBenchmarksAreReadInTheirOwnUnits(t *testing.T) {
	found := results{}
	err := found.read([]byte("goos: linux\nBenchmarkRead/digest/10-2 21 17.5 ns/op 6.5 x-lru\nBenchmarkRead/digest/10-2 21 18 ns/op 6 x-lru\nPASS\n"))
	if got := found["Read/digest/10"]; err != nil || !slices.Equal(got["ns/op"], samples{17.5, 18}) || !slices.Equal(got["x-lru"], samples{6.5, 6}) {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestSizingLeavesRoomBelowTheShedding(t *testing.T) {
	rows := basis{cpuPerRequest: 400e3, empty: 30 << 20, perConnection: 64 << 10, perWatch: 32 << 10}.sizing().rows
	// 30 + 250 + 1,250 MiB are 60% of 2.49 GiB.
	if want := []string{"1,000", "4,000", "40,000", "500", "0.2", "2.5 GiB"}; !slices.Equal(rows[1], want) {
		t.Errorf("got %q, want %q", rows[1], want)
	}
}

func TestPlotShowsTheSlowestLeaseOfEachSecond(t *testing.T) {
	began := time.Now()
	at := func(due, latency time.Duration) load.Sample {
		return load.Sample{Due: began.Add(due), Latency: latency}
	}
	runs := []scenario.StormRun{
		{Began: began, Timeline: []load.Sample{at(-time.Millisecond, time.Second), at(0, 3*time.Second), at(time.Millisecond, time.Second)}},
		{Began: began, Timeline: []load.Sample{at(-time.Second, 2*time.Second), at(0, 4*time.Second), at(time.Second, time.Second)}},
	}
	if got := slowestEachSecond(runs); len(got) != 2 || !slices.Equal(got[-1], samples{1, 2}) || !slices.Equal(got[0], samples{3, 4}) {
		t.Errorf("got %v", got)
	}
	path := filepath.Join(t.TempDir(), plotFile)
	if err := plotStorm(path, [][]scenario.StormRun{runs}, time.Second); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	picture, err := png.Decode(file)
	if err != nil {
		t.Fatal(err)
	}
	whole := picture.Bounds()
	inner := whole.Inset(2)
	for y := range whole.Dy() {
		for x := range whole.Dx() {
			if !image.Pt(x, y).In(inner) && color.GrayModel.Convert(picture.At(x, y)) != (color.Gray{255}) {
				t.Fatalf("ink at (%d, %d) touches the picture's edge", x, y)
			}
		}
	}
}

func TestNewReportKeepsTheScenarios(t *testing.T) {
	const scenarios = "\n## Scenarios\n\nCopied from their own runs.\n"
	file := filepath.Join(t.TempDir(), reportFile)
	for _, tt := range []struct{ earlier, want string }{
		{"", "new\n"},
		{"old\n", "new\n"},
		{"old\n" + scenarios, "new\n" + scenarios},
	} {
		if tt.earlier != "" {
			if err := os.WriteFile(file, []byte(tt.earlier), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if err := writeReport(file, "new\n"); err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(file); string(got) != tt.want {
			t.Errorf("over %q: got %q (%v), want %q", tt.earlier, got, err, tt.want)
		}
	}
}
