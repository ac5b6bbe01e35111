package suite

import (
	"context"
	"fmt"
	"slices"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

var namedInTime = atMost(float64(15 * time.Second))

func (r *run) otherStorms(ctx context.Context) (sections []section, err error) {
	results, err := r.OtherStorms.Compare(ctx, r.out, r.Rounds)
	if err != nil {
		return nil, err
	}
	for _, storm := range results {
		c := againstDirect(storm.Routes)
		sections = append(sections, section{
			title: "The " + storm.Name + " storm",
			method: fmt.Sprintf("For %g s, %s. It runs %s through a cold seawall, and once directly.",
				r.OtherStorms.Duration.Seconds(), storm.Description, r.repeats()),
			rows: rowsOf(slices.Concat([]figure{
				c.probesFailed(),
				c.leaseP99(target{}),
				c.leasesAgainstIdle(),
				c.namedAfter(namedInTime),
			}, c.leadersLate(), mostLists(storm), c.servedBeside(storm.Earlier), []figure{
				c.figure("The storm's requests served, of "+report.Count(c.ours[0].Offered), plain, served, target{}),
				c.figure("Cores that the load generator used", plain, func(run scenario.LoadRun) float64 { return run.GeneratorCores }, target{}),
			})),
		})
	}
	return sections, nil
}

func mostLists(storm scenario.OtherStormResult) []figure {
	if storm.Patient == nil {
		return nil
	}
	c := contest{storm.Seawall, storm.Patient, "patient agents"}
	return []figure{c.figure("Most LISTs running at the apiserver", plain, func(run scenario.LoadRun) float64 { return float64(run.MostLists) }, costs(1))}
}
