package suite

import (
	"context"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

// A Suite is the settings of a whole report.
type Suite struct {
	Parts []string
	// Out is the directory for the report and its plot.
	Out    string
	Rounds int
	Peers  Peers
	// Replicas is the storm that goes through several seawalls.
	Storm, Replicas scenario.ListStorm
	Harm            scenario.Harm
	Informers       scenario.Informers
	ColdReviews     scenario.ColdReviews
	OtherStorms     scenario.OtherStorms
	Mirror          scenario.Mirror
}

// Peers is the settings of the comparisons with peers.
type Peers struct {
	// Turn is how long a contender is measured at a time.
	Turn           time.Duration
	TurnsPerSample int
	// Nodes and Watches are the largest sizes.
	Nodes, Watches int
	SteadyRate     int
}

type part struct {
	// names are those that choose it. The mirror has several, which share a cluster.
	names   []string
	measure func(context.Context, scenario.Run) ([]report.Section, error)
}

// A run is what a comparison with peers needs.
type run struct {
	scenario.Run
	Peers
	basis *basis
}

// parts returns them all, in the order of the report. Some fill in sizing.
func (s Suite) parts(sizing *basis) []part {
	peers := func(name string, measure func(*run, context.Context) ([]report.Section, error)) part {
		return part{[]string{name}, func(ctx context.Context, r scenario.Run) ([]report.Section, error) {
			return measure(&run{r, s.Peers, sizing}, ctx)
		}}
	}
	s.Mirror.Experiments = s.Parts
	return []part{
		{[]string{"storm"}, s.Storm.AgainstAPF},
		{[]string{scenario.MirrorStorm, scenario.MirrorInformers, scenario.MirrorGrowth}, s.Mirror.Measure},
		{[]string{"replicas"}, s.Replicas.AgainstOneSeawall},
		{[]string{"other-storms"}, s.OtherStorms.Measure},
		{[]string{"harm"}, s.Harm.Measure},
		{[]string{"informers"}, s.Informers.Measure},
		{[]string{"cold-reviews"}, s.ColdReviews.Measure},
		peers("simulated", (*run).simulated),
		peers("proxies", inLab((*run).proxies)),
		peers("apiserver", inLab((*run).apiserver)),
		peers("hot-paths", (*run).hotPaths),
		peers("watches", inLab((*run).watches)),
		peers("growth", inLab((*run).growth)),
	}
}

// PartNames returns the values of Suite.Parts.
func PartNames() (names []string) {
	for _, p := range (Suite{}).parts(nil) {
		names = append(names, p.names...)
	}
	return names
}
