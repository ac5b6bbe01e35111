package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

// fixed is a scenario that has measured so many failures.
type fixed int

func (f fixed) Measure(context.Context, scenario.Run) ([]report.Section, error) {
	return []report.Section{{Title: "Storm", Table: report.TableOf(report.Alone("Probes failed", report.Plain, f, report.NoneEver))}}, nil
}

func readReport(t *testing.T, s Suite) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(s.Out, reportFile))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAMissedTargetFailsTheRunAfterTheReportIsWritten(t *testing.T) {
	for _, tt := range []struct {
		failures fixed
		verdict  string
		want     error
	}{
		{0, "| Probes failed | 0 |  |  | none in any run: met |", nil},
		{1, "| Probes failed | 1 |  |  | none in any run: **missed** |", report.ErrMissed},
	} {
		s := Suite{Parts: []string{"storm"}, Out: t.TempDir(), Rounds: 1}
		err := s.writeReport(t.Context(), t.Output(), []part{{s.Parts, tt.failures.Measure}}, new(basis))
		if text := readReport(t, s); !errors.Is(err, tt.want) || !strings.Contains(text, tt.verdict) {
			t.Errorf("the run ended with %v, want %v and %q in:\n%s", err, tt.want, tt.verdict, text)
		}
	}
}

func TestAMissedTargetFailsAScenarioAfterItsTable(t *testing.T) {
	for failures, want := range map[fixed]string{0: "<nil>", 1: "targets were missed:\n  Storm: Probes failed"} {
		var out strings.Builder
		if err := Print(t.Context(), &out, failures); fmt.Sprint(err) != want || !strings.Contains(out.String(), "Probes failed") {
			t.Errorf("with %d failures it ended with %v, want %s, after:\n%s", failures, err, want, &out)
		}
	}
}

// The parts left out take minutes at any size. At this size a verdict means nothing, but the run must agree with it.
func TestShortRunReportsEveryContender(t *testing.T) {
	s := Suite{
		Parts: []string{"proxies", "apiserver", "watches"}, Out: t.TempDir(), Rounds: 1,
		Peers: Peers{Turn: 10 * time.Millisecond, TurnsPerSample: 2, Watches: 100, SteadyRate: 100},
	}
	err := s.Run(t.Context(), t.Output())
	text := readReport(t, s)
	if strings.Contains(text, "## Failed") || errors.Is(err, report.ErrMissed) != strings.Contains(text, "**missed**") {
		t.Errorf("the run ended with %v, after:\n%s", err, text)
	}
	for want, count := range map[string]int{"| haproxy: ": 7, "| ReverseProxy: ": 7, "| apiserver: ": 2, "| at most ": 9, "NaN": 0, "Inf": 0} {
		if got := strings.Count(text, want); got != count {
			t.Errorf("the report has %q %d times, want %d", want, got, count)
		}
	}
}

func TestAFailedPartKeepsItsPlaceAndStopsNoOther(t *testing.T) {
	broken := errors.New("broken")
	sections, err := measureAll(t.Context(), scenario.Run{Progress: report.NewProgress(io.Discard)}, []part{
		{[]string{"first"}, func(context.Context, scenario.Run) ([]report.Section, error) {
			return nil, broken
		}},
		{[]string{"not chosen"}, fixed(0).Measure},
		{[]string{"second"}, func(context.Context, scenario.Run) ([]report.Section, error) {
			return []report.Section{{Title: "Second"}}, nil
		}},
	}, []string{"second", "first"})
	if len(sections) != 2 || sections[0].Title != "Failed: first" || sections[1].Title != "Second" || !errors.Is(err, broken) {
		t.Errorf("got %v, %v", sections, err)
	}
}

func TestEachContenderGoesFirstInTurn(t *testing.T) {
	var order []int
	results, err := inTurns(3, everyProxy, func(which int) (float64, error) {
		order = append(order, which)
		return float64(len(order)), nil
	})
	if err != nil || !slices.Equal(order, []int{0, 1, 2, 1, 2, 0, 2, 0, 1}) || !slices.Equal(results[seawall], report.Samples{1, 6, 8}) {
		t.Errorf("order %v gave %v, %v", order, results, err)
	}
}

func TestGoBenchmarksAreReadInTheirOwnUnits(t *testing.T) {
	found := results{}
	err := found.read([]byte("goos: linux\nBenchmarkRead/digest/10-2 21 17.5 ns/op 6.5 x-lru\nBenchmarkRead/digest/10-2 21 18 ns/op 6 x-lru\nPASS\n"))
	if got := found["Read/digest/10"]; err != nil || !slices.Equal(got["ns/op"], report.Samples{17.5, 18}) || !slices.Equal(got["x-lru"], report.Samples{6.5, 6}) {
		t.Errorf("got %v, %v", found, err)
	}
}

func TestSizingLeavesRoomBelowTheShedding(t *testing.T) {
	rows := basis{cpuPerRequest: 400e3, empty: 30 << 20, perConnection: 64 << 10, perWatch: 32 << 10}.sizing().Table.Rows
	// 30 + 250 + 1,250 MiB are 60% of 2.49 GiB.
	if want := []string{"1,000", "4,000", "40,000", "500", "0.2", "2.5 GiB", "0.3 GiB"}; !slices.Equal(rows[1], want) {
		t.Errorf("got %q, want %q", rows[1], want)
	}
}
