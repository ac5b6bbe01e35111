package scenario

import (
	"context"
	"fmt"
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
