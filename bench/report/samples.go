package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// Samples has one value for each repeat.
type Samples []float64

// Never is the time of something that did not happen.
var Never = math.Inf(1)

// A Number is a count, a size, a duration or a ratio.
type Number interface{ ~int | ~int64 | ~float64 }

// Once is the samples of a single run.
func Once[N Number](value N) Samples { return Samples{float64(value)} }

// SamplesOf takes the same value from each run.
func SamplesOf[Run any](runs []Run, value func(Run) float64) (s Samples) {
	for _, run := range runs {
		s = append(s, value(run))
	}
	return s
}

// Median needs at least one sample.
func (s Samples) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// over pairs the repeats, so that a slow spell of the machine cancels out.
func (s Samples) over(other Samples) Samples {
	ratios := make(Samples, len(s))
	for i := range s {
		ratios[i] = s[i] / other[i]
	}
	return ratios
}

// Format shows the median, then the least and the most.
func (s Samples) Format(u Unit) string {
	text := Digits(s.Median() / u.size)
	if s.Median() != Never {
		text += u.symbol
	}
	if least, most := Digits(slices.Min(s)/u.size), Digits(slices.Max(s)/u.size); least != most {
		text += fmt.Sprintf(" (%s to %s)", least, most)
	}
	return text
}

// Digits keeps three significant ones, or all of a whole number.
func Digits(value float64) string {
	if value == Never {
		return "never"
	}
	if value >= 1000 {
		return Count(int(math.Round(value)))
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// A Unit shows samples, which are in nanoseconds, bytes or plain numbers.
type Unit struct {
	symbol string
	size   float64
}

// The units of figures.
var (
	Plain        = Unit{"", 1}
	Times        = Unit{"x", 1}
	Percent      = Unit{"%", 0.01}
	Nanoseconds  = Unit{" ns", 1}
	Microseconds = Unit{" µs", 1e3}
	Milliseconds = Unit{" ms", 1e6}
	Seconds      = Unit{" s", 1e9}
	Kibibytes    = Unit{" KiB", 1 << 10}
	Mebibytes    = Unit{" MiB", 1 << 20}
)
