package suite

import (
	"context"
	"fmt"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/scenario"
)

func (r *run) informers(ctx context.Context) ([]section, error) {
	s := r.Informers
	runs, err := s.Compare(ctx, r.out, r.Rounds)
	if err != nil {
		return nil, err
	}
	c := againstDirect(runs)
	return []section{{
		title: "A mass start of informers",
		method: fmt.Sprintf("%s pairs of client-go informers start together, for %s Services and their own node's pods, while exporters load the cluster. "+
			"It runs %s, directly and through a cold seawall.", report.Count(s.Nodes), report.Count(s.Services), r.repeats()),
		rows: rowsOf([]figure{
			c.figure("All synced after", seconds, func(run scenario.LoadRun) float64 { return float64(run.Slowest) }, costs(1.2)),
			c.figure("Pairs that did not sync", plain, func(run scenario.LoadRun) float64 { return float64(run.Offered - run.Served) }, noneEver),
			c.leasesFailed(),
			c.leaseP99(target{}),
			contest{ours: c.ours}.figure("Storms named", plain, func(run scenario.LoadRun) float64 { return float64(run.StormsNamed) }, noneEver),
		}),
	}}, nil
}

func (r *run) coldReviews(ctx context.Context) ([]section, error) {
	runs, err := r.ColdReviews.Compare(ctx, r.out, r.Rounds)
	if err != nil {
		return nil, err
	}
	c := againstDirect(runs)
	return []section{{
		title: "A burst of cold reviews",
		method: fmt.Sprintf("%s kubelets each send a TokenReview of a new token at the same instant, and a SubjectAccessReview if it is answered. "+
			"A review fails after %g s, and is not retried. It runs %s, directly and through a cold seawall.",
			report.Count(r.ColdReviews.Nodes), load.Timeout.Seconds(), r.repeats()),
		rows: rowsOf([]figure{
			c.figure("Reviews answered, of "+report.Count(c.ours[0].Offered), plain, served, yields(0.8)),
			c.leasesFailed(),
			c.leaseP99(target{}),
		}),
	}}, nil
}
