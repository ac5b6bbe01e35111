package scenario

import (
	"context"
	"fmt"
	"slices"

	"seawall.dev/seawall/bench/report"
)

// AgainstOneSeawall repeats the plain storm through s.Replicas and through one seawall.
func (s ListStorm) AgainstOneSeawall(ctx context.Context, r Run) ([]report.Section, error) {
	return s.measure(ctx, r, func(ctx context.Context, l *lab) ([]report.Section, error) {
		if err := l.seedStorm(ctx, plainVariant); err != nil {
			return nil, err
		}
		runs, err := l.trials(ctx, s.storm(plainVariant), r.Rounds, seawallPlan.withReplicas(s.Replicas), seawallPlan)
		if err != nil {
			return nil, err
		}
		c := comparison{runs[0], runs[1], "one seawall"}
		return []report.Section{{
			Title: fmt.Sprintf("A LIST storm through %d replicas", s.Replicas),
			Method: fmt.Sprintf("The replicas share an etcd of their own, and the agents and probes of the LIST storm are spread evenly over them. "+
				"It runs %s through cold replicas and through one cold seawall. The storm is named once every replica has named it.", r.Repeats()),
			Table: report.TableOf(slices.Concat(
				[]report.Figure{c.figure(probesFailed, report.NoneEver), c.figure(leaseP99, report.Costs(1.5)), c.alone(namedAfter, report.NoTarget)},
				c.noLeaderLate(),
				[]report.Figure{c.figure(servedOfOffered("The storm's LISTs", c.theirs[0]), report.NoTarget)},
			)...),
		}}, nil
	})
}
