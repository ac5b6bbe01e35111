package scenario

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
)

// Routes holds a run for each round, directly and through a cold seawall.
type Routes[Run any] struct{ Direct, Seawall []Run }

func routesOf[Run any](plans []routePlan, runs [][]Run) (r Routes[Run]) {
	for i, plan := range plans {
		if plan.viaSeawall {
			r.Seawall = runs[i]
		} else {
			r.Direct = runs[i]
		}
	}
	return r
}

// inRounds returns the runs of each plan. Every round starts with another plan.
func inRounds[Run any](ctx context.Context, l *lab, plans []routePlan, rounds int, run func(route) (Run, error)) ([][]Run, error) {
	runs := make([][]Run, len(plans))
	for n := range rounds * len(plans) {
		i := (n + n/len(plans)) % len(plans)
		if err := l.onRoute(ctx, plans[i], func(via route) error {
			result, err := run(via)
			runs[i] = append(runs[i], result)
			return err
		}); err != nil {
			return nil, fmt.Errorf("%s: %w", plans[i].name, err)
		}
	}
	return runs, nil
}

// bothWaysInRounds repeats a run directly and through seawall.
func bothWaysInRounds[Run any](ctx context.Context, l *lab, rounds int, run func(route) (Run, error)) (Routes[Run], error) {
	plans := []routePlan{seawallPlan, stockPlan}
	runs, err := inRounds(ctx, l, plans, rounds, run)
	if err != nil {
		return Routes[Run]{}, err
	}
	return routesOf(plans, runs), nil
}

// inBackground starts all rounds at once, and returns when their routes are up.
// The runs are filled in by the time that group is done, which also has any error.
func inBackground[Run any](ctx context.Context, l *lab, group *errgroup.Group, plans []routePlan, rounds int, run func(context.Context, route) (Run, error)) [][]Run {
	runs := make([][]Run, len(plans))
	for i, plan := range plans {
		runs[i] = make([]Run, rounds)
		for round := range rounds {
			up := make(chan struct{})
			group.Go(func() error {
				return l.onRoute(ctx, plan, func(via route) (err error) {
					close(up)
					runs[i][round], err = run(ctx, via)
					return err
				})
			})
			select {
			case <-up:
			case <-ctx.Done():
			}
		}
	}
	return runs
}
