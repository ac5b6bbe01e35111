package report

import (
	"image"
	"image/color"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"seawall.dev/seawall/bench/load"
)

func TestPlotShowsTheSlowestLeaseOfEachSecond(t *testing.T) {
	began := time.Now()
	at := func(due, latency time.Duration) load.Sample {
		return load.Sample{Due: began.Add(due), Latency: latency}
	}
	runs := []StormRun{
		{Began: began, Timeline: []load.Sample{at(-time.Millisecond, time.Second), at(0, 3*time.Second), at(time.Millisecond, time.Second)}},
		{Began: began, Timeline: []load.Sample{at(-time.Second, 2*time.Second), at(0, 4*time.Second), at(time.Second, time.Second)}},
	}
	if got := slowestEachSecond(runs); len(got) != 2 || !slices.Equal(got[-1], Samples{1, 2}) || !slices.Equal(got[0], Samples{3, 4}) {
		t.Errorf("got %v", got)
	}
	path := filepath.Join(t.TempDir(), "storm.png")
	if err := PlotStorm(path, [][]StormRun{runs}, time.Second); err != nil {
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
