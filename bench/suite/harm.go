package suite

import (
	"context"
	"fmt"
	"strings"

	"seawall.dev/seawall/bench/scenario"
)

var harmless = target{kind: mostRatio, bound: scenario.HarmlessRatio, slack: float64(scenario.HarmlessDelay)}

func (r *run) harm(ctx context.Context) ([]section, error) {
	results, err := r.Harm.Compare(ctx, r.out, r.Rounds, r.startNext)
	if err != nil {
		return nil, err
	}
	took := func(run scenario.HarmRun) float64 { return float64(run.Took) }
	failed := func(run scenario.HarmRun) float64 { return float64(run.Requests.Failed) }
	var figures []figure
	var method strings.Builder
	fmt.Fprintf(&method, "Each case runs %d times on a calm apiserver, directly and through a cold seawall. No request is retried. "+
		"The time is that of all the LISTs in `namespaces`, and otherwise of the slowest honest request.", r.Rounds)
	for _, c := range results {
		fmt.Fprintf(&method, " In `%s`, %s.", c.Name, c.Description)
		figures = append(figures,
			figure{"`" + c.Name + "`: time", seconds, samplesOf(c.Seawall, took), samplesOf(c.Direct, took), directly, harmless},
			figure{"`" + c.Name + "`: refused or failed", plain, samplesOf(c.Seawall, failed), samplesOf(c.Direct, failed), directly, noneEver})
	}
	return []section{{title: "Honest traffic", method: method.String(), rows: rowsOf(figures)}}, nil
}
