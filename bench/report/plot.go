package report

import (
	"bytes"
	"errors"
	"fmt"
	"image/color"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"seawall.dev/seawall/bench/load"
)

// A StormRun is one LIST storm on one route.
type StormRun struct {
	Route string
	Began time.Time
	// Timeline has every node lease, from before the storm too.
	Timeline []load.Sample
	Lists    load.Summary
}

// These stay apart for readers who confuse red and green.
var routeColors = []color.NRGBA{{213, 94, 0, 255}, {110, 110, 110, 255}, {0, 114, 178, 255}}

// slowestEachSecond has a sample from each run that sent a lease in that second.
func slowestEachSecond(runs []StormRun) map[int]Samples {
	seconds := map[int]Samples{}
	for _, run := range runs {
		slowest := map[int]time.Duration{}
		for _, lease := range run.Timeline {
			second := int(math.Floor(lease.Due.Sub(run.Began).Seconds()))
			slowest[second] = max(slowest[second], lease.Latency)
		}
		for second, latency := range slowest {
			seconds[second] = append(seconds[second], latency.Seconds())
		}
	}
	maps.DeleteFunc(seconds, func(_ int, s Samples) bool { return len(s) < len(runs) })
	return seconds
}

// PlotStorm draws the runs of each route into a PNG file.
func PlotStorm(file string, routes [][]StormRun, storm time.Duration) error {
	leases, leasesErr := leasePanel(routes, storm)
	lists, listsErr := servedPanel(routes)
	if err := errors.Join(leasesErr, listsErr); err != nil {
		return err
	}
	return saveSideBySide(leases, lists, file)
}

func leasePanel(routes [][]StormRun, storm time.Duration) (*plot.Plot, error) {
	const bottom, top = 0.001, 10
	p := plot.New()
	p.Title.Text = "The slowest node lease renewal of each second, in a LIST storm"
	p.X.Label.Text = "Seconds since the storm began (shaded: agents start new LISTs)"
	p.Y.Scale = plot.LogScale{}
	p.Y.Tick.Marker = plot.ConstantTicks{
		{Value: 0.001, Label: "1 ms"}, {Value: 0.01, Label: "10 ms"}, {Value: 0.1, Label: "100 ms"}, {Value: 1, Label: "1 s"}, {Value: 5, Label: "fails: 5 s"},
	}
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs, p.Legend.YOffs = true, true, vg.Points(10), vg.Points(-24)
	p.Legend.Padding = vg.Points(3)
	shade, err := area(plotter.XYs{{Y: bottom}, {Y: top}, {X: storm.Seconds(), Y: top}, {X: storm.Seconds(), Y: bottom}}, color.Gray{245})
	if err != nil {
		return nil, err
	}
	p.Add(shade, levels())
	for i, runs := range routes {
		if err := addRoute(p, runs, routeColors[i%len(routeColors)]); err != nil {
			return nil, err
		}
	}
	p.Y.Min, p.Y.Max = bottom, top
	return p, nil
}

func servedPanel(routes [][]StormRun) (*plot.Plot, error) {
	offered := routes[0][0].Lists.Sent
	p := plot.New()
	p.Title.Text = "The storm's LISTs served"
	p.X.Label.Text = "Of " + Count(offered) + " LISTs"
	p.Y.Tick.Marker = plot.ConstantTicks{{Label: "0%"}, {Value: 25, Label: "25%"}, {Value: 50, Label: "50%"}, {Value: 75, Label: "75%"}, {Value: 100, Label: "100%"}}
	p.Add(levels())
	var names []string
	for i, runs := range routes {
		share := 100 * SamplesOf(runs, func(run StormRun) float64 { return float64(run.Lists.Served()) }).Median() / float64(max(offered, 1))
		bar, barErr := plotter.NewBarChart(plotter.Values{share}, vg.Points(40))
		// Rounded down, so that it never claims more than was measured.
		label, labelErr := plotter.NewLabels(plotter.XYLabels{XYs: plotter.XYs{{X: float64(i), Y: share}}, Labels: []string{fmt.Sprintf("%d%%", int(share))}})
		if err := errors.Join(barErr, labelErr); err != nil {
			return nil, err
		}
		bar.XMin, bar.Color, bar.LineStyle.Width = float64(i), routeColors[i%len(routeColors)], 0
		label.TextStyle[0].XAlign, label.TextStyle[0].Font.Size, label.Offset.Y = draw.XCenter, vg.Points(12), vg.Points(4)
		p.Add(bar, label)
		names = append(names, runs[0].Route)
	}
	p.NominalX(names...)
	p.Y.Min, p.Y.Max = 0, 108
	return p, nil
}

func levels() *plotter.Grid {
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{215}
	return grid
}

// saveSideBySide keeps the labels off the picture's edges, where Plot.Save clips them.
func saveSideBySide(wide, narrow *plot.Plot, file string) error {
	const width, narrowWidth, margin = 10 * vg.Inch, 3 * vg.Inch, vg.Inch / 8
	canvas := vgimg.PngCanvas{Canvas: vgimg.New(width, 4*vg.Inch)}
	whole := draw.New(canvas)
	wide.Draw(draw.Crop(whole, margin, -narrowWidth-margin, margin, -margin))
	narrow.Draw(draw.Crop(whole, width-narrowWidth+margin, -margin, margin, -margin))
	var picture bytes.Buffer
	if _, err := canvas.WriteTo(&picture); err != nil {
		return err
	}
	return os.WriteFile(file, picture.Bytes(), 0o644)
}

func addRoute(p *plot.Plot, runs []StormRun, ink color.NRGBA) error {
	seconds := slowestEachSecond(runs)
	var medians, least, most plotter.XYs
	for _, second := range slices.Sorted(maps.Keys(seconds)) {
		x, s := float64(second)+0.5, seconds[second]
		medians = append(medians, plotter.XY{X: x, Y: s.Median()})
		least, most = append(least, plotter.XY{X: x, Y: slices.Min(s)}), append(most, plotter.XY{X: x, Y: slices.Max(s)})
	}
	slices.Reverse(most)
	band, bandErr := area(append(least, most...), color.NRGBA{ink.R, ink.G, ink.B, 40})
	line, lineErr := plotter.NewLine(medians)
	if err := errors.Join(bandErr, lineErr); err != nil {
		return err
	}
	line.Color, line.Width = ink, vg.Points(2)
	p.Add(band, line)
	p.Legend.Add(runs[0].Route, line)
	return nil
}

func area(outline plotter.XYs, fill color.Color) (*plotter.Polygon, error) {
	polygon, err := plotter.NewPolygon(outline)
	if err == nil {
		polygon.Color, polygon.Width = fill, 0
	}
	return polygon, err
}
