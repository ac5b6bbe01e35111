package suite

import (
	"context"
	"fmt"
	"slices"

	"seawall.dev/seawall/bench/report"
)

func (r *run) replicas(ctx context.Context) ([]section, error) {
	one, several, err := r.Replicas.CompareReplicas(ctx, r.out, r.Rounds)
	if err != nil {
		return nil, err
	}
	c := contest{ours: several, theirs: one, peer: "one seawall"}
	return []section{{
		title: fmt.Sprintf("A LIST storm through %d replicas", r.Replicas.Replicas),
		method: fmt.Sprintf("The replicas share an etcd of their own, and the agents and probes of the LIST storm are spread evenly over them. "+
			"It runs %s through cold replicas and through one cold seawall. The storm is named once every replica has named it.", r.repeats()),
		rows: rowsOf(slices.Concat(
			[]figure{c.probesFailed(), c.leaseP99(costs(1.5)), c.namedAfter(target{})},
			c.leadersLate(),
			[]figure{c.figure("The storm's LISTs served, of "+report.Count(one[0].Offered), plain, served, target{})},
		)),
	}}, nil
}
