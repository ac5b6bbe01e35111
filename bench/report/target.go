package report

import "slices"

// A Target judges the median of a figure.
type Target struct {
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

var (
	// NoTarget asks nothing.
	NoTarget = Target{}
	// NoneEver judges every repeat, because a median would hide a failure in one.
	NoneEver = Target{kind: alwaysZero}
)

// AsFast wants the peer to take at least factor times as long.
func AsFast(factor float64) Target { return Target{kind: leastSpeedup, bound: factor} }

// Costs wants at most that multiple of the peer's figure.
func Costs(ratio float64) Target { return Target{kind: mostRatio, bound: ratio} }

// CostsOr is Costs, which a figure also meets if it exceeds the peer's by at most slack.
func CostsOr(ratio, slack float64) Target { return Target{mostRatio, ratio, slack} }

// Yields wants at least that multiple of the peer's figure.
func Yields(ratio float64) Target { return Target{kind: leastRatio, bound: ratio} }

// AtMost bounds the figure itself from above.
func AtMost[N Number](value N) Target { return Target{kind: mostValue, bound: float64(value)} }

// AtLeast bounds the figure itself from below.
func AtLeast[N Number](value N) Target { return Target{kind: leastValue, bound: float64(value)} }

func (t Target) needsPeer() bool {
	return t.kind == leastSpeedup || t.kind == mostRatio || t.kind == leastRatio
}

func (t Target) metBy(ours, theirs Samples) bool {
	switch t.kind {
	case leastSpeedup:
		return theirs.over(ours).Median() >= t.bound
	case mostRatio:
		return ours.over(theirs).Median() <= t.bound || t.slack > 0 && ours.Median()-theirs.Median() <= t.slack
	case leastRatio:
		return ours.over(theirs).Median() >= t.bound
	case leastValue:
		return ours.Median() >= t.bound
	case alwaysZero:
		return slices.Max(ours) == 0
	default:
		return ours.Median() <= t.bound
	}
}

func (t Target) format(u Unit) string {
	switch t.kind {
	case leastSpeedup:
		return Digits(t.bound) + "x as fast"
	case mostRatio:
		if t.slack > 0 {
			return "at most " + Digits(t.bound) + "x, or " + Once(t.slack).Format(u) + " more"
		}
		return "at most " + Digits(t.bound) + "x"
	case leastRatio:
		return "at least " + Digits(t.bound) + "x"
	case alwaysZero:
		return "none in any run"
	case leastValue:
		return "at least " + Once(t.bound).Format(u)
	case mostValue:
		return "at most " + Once(t.bound).Format(u)
	default:
		return ""
	}
}
