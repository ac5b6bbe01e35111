package suite

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"seawall.dev/seawall/bench/report"
)

func TestTargetsOfStormsAndHonestTraffic(t *testing.T) {
	for _, tt := range []struct {
		figure figure
		want   []string
	}{
		{figure{"", seconds, samples{0.2e9}, samples{0.01e9}, "direct", harmless}, []string{"0.2 s", "direct: 0.01 s", "20x", "at most 1.5x, or 0.2 s more: met"}},
		{figure{"", seconds, samples{1.6e9}, samples{1e9}, "direct", harmless}, []string{"1.6 s", "direct: 1 s", "1.6x", "at most 1.5x, or 0.2 s more: **missed**"}},
		{figure{"", plain, samples{89}, samples{100}, "direct", yields(0.9)}, []string{"89", "direct: 100", "0.89x", "at least 0.9x: **missed**"}},
		{figure{"", plain, samples{0, 0, 0}, samples{7}, "direct", noneEver}, []string{"0", "direct: 7", "", "none in any run: met"}},
		{figure{"", plain, samples{0, 1, 0}, samples{0, 0, 0}, "direct", noneEver}, []string{"0 (0 to 1)", "direct: 0", "", "none in any run: **missed**"}},
		{figure{"", seconds, samples{never, 2e9, never}, nil, "", namedInTime}, []string{"never (2 to never)", "", "", "at most 15 s: **missed**"}},
	} {
		if got := tt.figure.cells()[1:]; !slices.Equal(got, tt.want) {
			t.Errorf("got %q, want %q", got, tt.want)
		}
	}
}

func TestAWaitingPartKeepsItsPlaceAndItsError(t *testing.T) {
	secondRan, broken := make(chan struct{}), errors.New("broken")
	sections, problems := (&run{progress: report.NewProgress(io.Discard)}).measureAll(t.Context(), []part{
		{"first", func(r *run, _ context.Context) ([]section, error) {
			r.startNext()
			<-secondRan
			return nil, broken
		}},
		{"second", func(*run, context.Context) ([]section, error) {
			close(secondRan)
			return []section{{title: "Second"}}, nil
		}},
	})
	if len(sections) != 2 || sections[0].title != "Failed: first" || sections[1].title != "Second" || !errors.Is(errors.Join(problems...), broken) {
		t.Errorf("got %v, %v", sections, problems)
	}
}
