package report

import (
	"math"
	"slices"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// The plot's edges, within a picture of 960 by 170.
const plotLeft, plotRight, plotTop, plotBottom = 56.0, 940.0, 14.0, 146.0

// A chart has bars over time, with the storms behind them and the changes marked.
type chart struct {
	Title          string
	Legend         []series
	Bars, Storms   []box
	Marks          []box
	Levels, Stamps []label
}

// A series is one layer of the bars. Its class gives it a color.
type series struct {
	Name, Class string
	value       func(*policyv1.Period) float64
}

type box struct {
	X, Y, Width, Height float64
	Class, Title        string
}

type label struct {
	At   float64
	Text string
}

func counting(name, class string, outcomes ...policyv1.Outcome) series {
	return series{name, class, func(p *policyv1.Period) (requests float64) {
		for _, o := range p.GetTally().GetOutcomes() {
			if slices.Contains(outcomes, o.GetOutcome()) {
				requests += float64(o.GetRequests())
			}
		}
		return requests
	}}
}

func (r *Report) charts() []chart {
	if len(r.history.GetPeriods()) == 0 || !r.Until.After(r.From) {
		return nil
	}
	return []chart{
		r.chart("Requests a second, by how they ended", true,
			counting("forwarded", "forwarded", policyv1.Outcome_OUTCOME_FORWARDED, policyv1.Outcome_OUTCOME_WOULD_CACHE, policyv1.Outcome_OUTCOME_WOULD_MIRROR),
			counting("from memory", "memory", policyv1.Outcome_OUTCOME_CACHED, policyv1.Outcome_OUTCOME_MIRRORED),
			counting("delayed", "delayed", policyv1.Outcome_OUTCOME_DELAYED), counting("would be delayed", "would-delay", policyv1.Outcome_OUTCOME_WOULD_DELAY),
			counting("refused", "refused", policyv1.Outcome_OUTCOME_REFUSED), counting("would be refused", "would-refuse", policyv1.Outcome_OUTCOME_WOULD_REFUSE),
			counting("abandoned", "abandoned", policyv1.Outcome_OUTCOME_ABANDONED)),
		r.chart("Apiserver cores that clients asked for", true,
			series{"", "cost", func(p *policyv1.Period) float64 { return p.GetTally().GetCost() }}),
		r.chart("Other clients' latency: p99 of small requests, in milliseconds", false,
			series{"", "latency", func(p *policyv1.Period) float64 { return 1000 * lightOf(p.GetLight()).P99 }}),
	}
}

func (r *Report) x(t time.Time) float64 {
	part := min(max(t.Sub(r.From).Seconds()/r.Until.Sub(r.From).Seconds(), 0), 1)
	return tenths(plotLeft + part*(plotRight-plotLeft))
}

func tenths(f float64) float64 { return math.Round(f*10) / 10 }

// span returns a box that is wide enough to see.
func (r *Report) span(from, until time.Time) box {
	return box{X: r.x(from), Width: max(tenths(r.x(until)-r.x(from)), 1), Y: plotTop, Height: plotBottom - plotTop}
}

func (r *Report) chart(title string, perSecond bool, layers ...series) chart {
	c, highest := chart{Title: title}, 0.0
	for _, period := range r.history.GetPeriods() {
		from := period.GetStart().AsTime()
		until := from.Add(r.history.GetStep().AsDuration())
		// The report may cover only part of the first and the last period.
		covered := max(min(until.Sub(r.From), r.Until.Sub(from), until.Sub(from), r.Until.Sub(r.From)), time.Second)
		stacked := 0.0
		for _, layer := range layers {
			value := layer.value(period)
			if perSecond {
				value /= covered.Seconds()
			}
			if value <= 0 {
				continue
			}
			bar := r.span(from, until)
			bar.Y, bar.Height, bar.Class, bar.Title = stacked+value, value, layer.Class, stamp(from)+": "+view.Figure(value)+" "+layer.Name
			c.Bars, stacked = append(c.Bars, bar), stacked+value
		}
		highest = max(highest, stacked)
	}
	top := roundUp(highest)
	scale := (plotBottom - plotTop) / top
	for i, bar := range c.Bars {
		c.Bars[i].Y, c.Bars[i].Height = tenths(plotBottom-bar.Y*scale), tenths(bar.Height*scale)
	}
	for _, layer := range layers {
		if layer.Name != "" && slices.ContainsFunc(c.Bars, func(b box) bool { return b.Class == layer.Class }) {
			c.Legend = append(c.Legend, layer)
		}
	}
	for _, level := range []float64{0, top / 2, top} {
		c.Levels = append(c.Levels, label{tenths(plotBottom - level*scale), view.Figure(level)})
	}
	r.annotate(&c)
	return c
}

// roundUp returns 1, 2, 4 or 10 times a power of ten.
func roundUp(value float64) float64 {
	value = max(value, 0.01)
	power := math.Pow(10, math.Floor(math.Log10(value)))
	for _, factor := range []float64{1, 2, 4} {
		if value <= factor*power {
			return factor * power
		}
	}
	return 10 * power
}

func (r *Report) annotate(c *chart) {
	for _, s := range r.Storms {
		band := r.span(s.Start, s.End)
		band.Title = "Storm: " + view.Workload(s.Workload) + ", " + s.Shape
		c.Storms = append(c.Storms, band)
	}
	for _, m := range r.Timeline {
		if m.Kind == "change" {
			mark := r.span(m.Time, m.Time)
			mark.Title = stamp(m.Time) + ": " + m.Detail
			c.Marks = append(c.Marks, mark)
		}
	}
	const stamps = 5
	whole, layout := r.Until.Sub(r.From), time.TimeOnly
	if whole > 12*time.Hour {
		layout = "Jan 2 15:04"
	}
	for i := range stamps {
		at := r.From.Add(whole / stamps * time.Duration(i))
		c.Stamps = append(c.Stamps, label{r.x(at), at.UTC().Format(layout)})
	}
}
