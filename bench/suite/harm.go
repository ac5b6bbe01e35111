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
	var figures []figure
	var method strings.Builder
	fmt.Fprintf(&method, "Each case runs %s on a calm apiserver, directly and through a cold seawall. \"Again\" is a second time through the same seawall. "+
		"No request is retried. The time is that of all the LISTs in `namespaces`, and otherwise of the slowest honest request.", r.repeats())
	for _, c := range results {
		if !c.Again {
			fmt.Fprintf(&method, " In `%s`, %s.", c.Name, c.Description)
		}
		figures = append(figures, harmFigures(c)...)
	}
	return []section{{title: "Honest traffic", method: method.String(), rows: rowsOf(figures)}}, nil
}

func harmFigures(c scenario.HarmResult) (figures []figure) {
	label := "`" + c.Name + "`"
	if c.Again {
		label += ", again"
	}
	add := func(measure string, u unit, goal target, value func(scenario.HarmRun) float64) {
		figures = append(figures, figure{label + ": " + measure, u, samplesOf(c.Seawall, value), samplesOf(c.Direct, value), directly, goal})
	}
	add("time", seconds, harmless, func(run scenario.HarmRun) float64 { return float64(run.Took) })
	add("refused or failed", plain, noneEver, func(run scenario.HarmRun) float64 { return float64(run.Requests.Failed) })
	if c.Seawall[0].Quick > 0 {
		add("time of the quick request", seconds, harmless, func(run scenario.HarmRun) float64 { return float64(run.Quick) })
	}
	if c.Seawall[0].Recovery != nil {
		add("throughput back after", seconds, atMost(float64(scenario.RecoveryLimit)), func(run scenario.HarmRun) float64 { return float64(run.Recovery.Took) })
		add("storms named", plain, noneEver, func(run scenario.HarmRun) float64 { return float64(run.Recovery.StormsNamed) })
	}
	return figures
}
