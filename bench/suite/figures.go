package suite

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"seawall.dev/seawall/bench/report"
)

// samples has one value for each repeat.
type samples []float64

// never is the time of something that did not happen.
var never = math.Inf(1)

func samplesOf[Run any](runs []Run, value func(Run) float64) (s samples) {
	for _, run := range runs {
		s = append(s, value(run))
	}
	return s
}

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// over pairs the repeats, so that a slow spell of the machine cancels out.
func (s samples) over(other samples) samples {
	ratios := make(samples, len(s))
	for i := range s {
		ratios[i] = s[i] / other[i]
	}
	return ratios
}

// format shows the median, then the least and the most.
func (s samples) format(u unit) string {
	text := digits(s.median() / u.size)
	if s.median() != never {
		text += u.symbol
	}
	if least, most := digits(slices.Min(s)/u.size), digits(slices.Max(s)/u.size); least != most {
		text += fmt.Sprintf(" (%s to %s)", least, most)
	}
	return text
}

// digits keeps three significant ones, or all of a whole number.
func digits(value float64) string {
	if value == never {
		return "never"
	}
	if value >= 1000 {
		return report.Count(int(math.Round(value)))
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// A unit shows samples, which are in nanoseconds, bytes or plain numbers.
type unit struct {
	symbol string
	size   float64
}

var (
	plain        = unit{"", 1}
	times        = unit{"x", 1}
	percent      = unit{"%", 0.01}
	nanoseconds  = unit{" ns", 1}
	microseconds = unit{" µs", 1e3}
	milliseconds = unit{" ms", 1e6}
	seconds      = unit{" s", 1e9}
	kibibytes    = unit{" KiB", 1 << 10}
	mebibytes    = unit{" MiB", 1 << 20}
)

// A figure is one row of the report: what seawall took, and perhaps a peer.
type figure struct {
	measure      string
	unit         unit
	ours, theirs samples
	peer         string
	target       target
}

// A target judges the median of a figure. The zero value asks nothing.
type target struct {
	kind  targetKind
	bound float64
	// slack is a difference so small that it meets a mostRatio too.
	slack float64
}

type targetKind int

const (
	none targetKind = iota
	leastSpeedup
	mostRatio
	leastRatio
	mostValue
	leastValue
	alwaysZero
)

func asFast(factor float64) target { return target{kind: leastSpeedup, bound: factor} }
func costs(ratio float64) target   { return target{kind: mostRatio, bound: ratio} }
func atMost(value float64) target  { return target{kind: mostValue, bound: value} }
func atLeast(value float64) target { return target{kind: leastValue, bound: value} }
func yields(ratio float64) target  { return target{kind: leastRatio, bound: ratio} }

// noneEver judges every repeat, because a median would hide a failure in one.
var noneEver = target{kind: alwaysZero}

func (f figure) met() bool {
	switch f.target.kind {
	case leastSpeedup:
		return f.theirs.over(f.ours).median() >= f.target.bound
	case mostRatio:
		return f.ours.over(f.theirs).median() <= f.target.bound || f.target.slack > 0 && f.ours.median()-f.theirs.median() <= f.target.slack
	case leastRatio:
		return f.ours.over(f.theirs).median() >= f.target.bound
	case leastValue:
		return f.ours.median() >= f.target.bound
	case alwaysZero:
		return slices.Max(f.ours) == 0
	default:
		return f.ours.median() <= f.target.bound
	}
}

var figureHeadings = []string{"Measure", "Seawall", "Compared with", "Ratio", "Target"}

func (f figure) cells() []string {
	var peer, ratio, goal string
	if f.theirs != nil {
		peer = f.peer + ": " + f.theirs.format(f.unit)
	}
	if len(f.theirs) == len(f.ours) && !slices.Contains(f.theirs, 0) && f.target.kind != alwaysZero {
		ratio = f.ours.over(f.theirs).format(times)
	}
	switch f.target.kind {
	case leastSpeedup:
		ratio, goal = f.theirs.over(f.ours).format(times)+" as fast", digits(f.target.bound)+"x as fast"
	case mostRatio:
		goal = "at most " + digits(f.target.bound) + "x"
		if f.target.slack > 0 {
			goal += ", or " + samples{f.target.slack}.format(f.unit) + " more"
		}
	case leastRatio:
		goal = "at least " + digits(f.target.bound) + "x"
	case alwaysZero:
		goal = "none in any run"
	case leastValue:
		goal = "at least " + samples{f.target.bound}.format(f.unit)
	case mostValue:
		goal = "at most " + samples{f.target.bound}.format(f.unit)
	}
	switch {
	case f.target.kind == none:
	case f.met():
		goal += ": met"
	default:
		goal += ": **missed**"
	}
	return []string{f.measure, f.ours.format(f.unit), peer, ratio, goal}
}
