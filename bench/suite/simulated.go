package suite

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"seawall.dev/seawall/bench/report"
)

// allowedDelay is the default of --max-added-delay.
const allowedDelay = 25 * time.Millisecond

// simulated runs a test, since only tests have virtual time. It prints its figures as benchmarks do.
func (r *run) simulated(ctx context.Context) (sections []report.Section, _ error) {
	for _, nodes := range []int{r.Nodes, 10 * r.Nodes} {
		found := results{}
		if err := r.goTest(ctx, "proxy/internal/stage/admission", found, "-run=SimulatedLargeCluster", "-v", "-nodes="+strconv.Itoa(nodes)); err != nil {
			return nil, err
		}
		var figures []report.Figure
		for _, c := range []struct {
			name, label  string
			delay, cores report.Target
		}{
			{"one", "One replica", report.AtMost(allowedDelay), report.AtLeast(0.7)}, {"three", "Three replicas", report.AtMost(allowedDelay), report.AtLeast(0.7)},
			{name: "fixed", label: "A fixed limit"}, {name: "gradient", label: "A gradient limiter"},
		} {
			got := found["Simulated/"+c.name]
			if len(got["cores"]) != r.Rounds {
				return nil, fmt.Errorf("the simulation gave no figure for %q", c.label)
			}
			figures = append(figures,
				report.Figure{Measure: c.label + ": added to a lease, p99", Unit: report.Milliseconds, Ours: got["added"], Target: c.delay},
				report.Figure{Measure: c.label + ": the storm's share of the cores", Unit: report.Percent, Ours: got["cores"], Target: c.cores})
		}
		sections = append(sections, report.Section{
			Title: report.Count(nodes) + " nodes (simulated)",
			Method: "The real admission code runs on virtual time before three model apiservers of 64 cores, " + r.Repeats() + ". " +
				"An agent on each node lists all pods, 30 for each node, every 10 s, and gives up after 10 s. The figures cover the 10 s after the first 5 s.",
			Table: report.TableOf(append(figures,
				report.Against("Three replicas: lease p99", report.Milliseconds, found["Simulated/three"]["p99"], found["Simulated/one"]["p99"], "one", report.Costs(1.3)))...),
		})
	}
	return sections, nil
}
