package report

import "slices"

// A Figure is one row of a table: what seawall took, and perhaps a peer.
type Figure struct {
	Measure      string
	Unit         Unit
	Ours, Theirs Samples
	Peer         string
	Target       Target
	// The time of a run that was cut off is only a lower bound.
	OursCutOff, TheirsCutOff bool
}

// Against returns a figure with a peer, or without one if theirs is empty.
func Against(measure string, u Unit, ours, theirs Samples, peer string, target Target) Figure {
	return Figure{Measure: measure, Unit: u, Ours: ours, Theirs: theirs, Peer: peer, Target: target}
}

// Alone returns a figure of a single run, with no peer.
func Alone[N Number](measure string, u Unit, value N, target Target) Figure {
	return Figure{Measure: measure, Unit: u, Ours: Once(value), Target: target}
}

// TableOf has a row for each figure, and notes those that miss their targets.
func TableOf(figures ...Figure) *Table {
	t := new(Table)
	t.Row("Measure", "Seawall", "Compared with", "Ratio", "Target")
	for _, f := range figures {
		ours, theirs, ratio := f.cells()
		verdict, failed := f.verdict()
		t.Row(f.Measure, ours, theirs, ratio, f.Target.format(f.Unit)+verdict)
		if failed {
			t.Missed = append(t.Missed, f.Measure)
		}
	}
	return t
}

func (f Figure) verdict() (text string, failed bool) {
	switch {
	case f.Target.kind == none:
		return "", false
	case f.Target.needsPeer() && len(f.Theirs) == 0:
		return ": not compared", false
	case f.OursCutOff:
		return ": **missed**", true
	case f.Target.metBy(f.Ours, f.Theirs):
		return ": met", false
	case f.TheirsCutOff:
		return ": **not shown**", true
	default:
		return ": **missed**", true
	}
}

func (f Figure) cells() (ours, theirs, ratio string) {
	atLeast := map[bool]string{true: "at least "}
	ours = atLeast[f.OursCutOff] + f.Ours.Format(f.Unit)
	if len(f.Theirs) > 0 {
		theirs = f.Peer + ": " + atLeast[f.TheirsCutOff] + f.Theirs.Format(f.Unit)
	}
	switch {
	case f.OursCutOff || len(f.Theirs) != len(f.Ours) || f.Target.kind == alwaysZero:
	case f.Target.kind == leastSpeedup:
		ratio = atLeast[f.TheirsCutOff] + f.Theirs.over(f.Ours).Format(Times) + " as fast"
	case !slices.Contains(f.Theirs, 0):
		ratio = f.Ours.over(f.Theirs).Format(Times)
	}
	return ours, theirs, ratio
}
