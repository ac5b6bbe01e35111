package scenario

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
)

// inRounds returns the runs of each plan. Every round starts with another plan.
func inRounds[Result any](ctx context.Context, l *lab, plans []routePlan, rounds int, run func(*route) (Result, error)) ([][]Result, error) {
	runs := make([][]Result, len(plans))
	for n := range rounds * len(plans) {
		i := (n + n/len(plans)) % len(plans)
		result, err := onRoute(ctx, l, plans[i], run)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", plans[i].name, err)
		}
		runs[i] = append(runs[i], result)
	}
	return runs, nil
}

// inBackground starts all rounds at once, and returns when their routes are up.
// The runs are filled in by the time that group is done, which also has any error.
func inBackground[Result any](ctx context.Context, l *lab, group *errgroup.Group, plans []routePlan, run func(*route) (Result, error)) [][]Result {
	runs := make([][]Result, len(plans))
	for i, plan := range plans {
		runs[i] = make([]Result, l.Rounds)
		for round := range l.Rounds {
			up := make(chan struct{})
			group.Go(func() (err error) {
				runs[i][round], err = onRoute(ctx, l, plan, func(via *route) (Result, error) {
					close(up)
					return run(via)
				})
				return err
			})
			select {
			case <-up:
			case <-ctx.Done():
			}
		}
	}
	return runs
}
