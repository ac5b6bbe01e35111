package scenario

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"seawall.dev/seawall/bench/load"
)

// A StormRun is one LIST storm on one route.
type StormRun struct {
	Route string
	Began time.Time
	// Timeline has every node lease, from before the storm too.
	Timeline []load.Sample
	// Others only counts: it adds up all the probes but the node leases.
	QuietLeases, Leases, Others, Lists load.Summary
	Outcome
}

// Compare repeats the gzip storm directly, with tuned APF, and through seawall with its
// mirror and without, and through any earlier one. It returns the runs of each route, in that order. Every round starts
// with another route.
func (s ListStorm) Compare(ctx context.Context, out io.Writer, rounds int) ([][]StormRun, error) {
	plans := []routePlan{
		{name: "Direct"}, {name: "Tuned APF", tuning: &oneSeatTuning},
		{name: "Seawall", viaSeawall: true, seawallFlags: mirrorPlan.seawallFlags}, {name: "Seawall without the mirror", viaSeawall: true},
	}
	plans = append(plans, s.earlierPlans()...)
	routes := make([][]StormRun, len(plans))
	return routes, s.inLab(ctx, out, "", func(l *lab) error {
		who, agents, err := s.seed(ctx, l, []variant{gzipVariant})
		if err != nil {
			return err
		}
		for n := range rounds * len(plans) {
			i := (n + n/len(plans)) % len(plans)
			// APF remembers past demand, which would carry one run into the next.
			l.cp.APIServers[0].Kill()
			if err := l.cp.APIServers[0].Start(ctx); err != nil {
				return err
			}
			if err := l.onRoute(ctx, plans[i], func(via route) error {
				result, err := s.storm(ctx, l, via, gzipVariant, who, agents[gzipVariant.credentials])
				if err == nil {
					routes[i] = append(routes[i], result.asRun())
				}
				return err
			}); err != nil {
				return fmt.Errorf("%s: %w", plans[i].name, err)
			}
		}
		return nil
	})
}

// CompareReplicas repeats the plain storm through one seawall and through s.Replicas.
func (s ListStorm) CompareReplicas(ctx context.Context, out io.Writer, rounds int) (one, several []LoadRun, err error) {
	err = s.inLab(ctx, out, "", func(l *lab) error {
		who, agents, err := s.seed(ctx, l, variants[:1])
		if err != nil {
			return err
		}
		plans := append(withReplicas([]routePlan{seawallPlan}, s.Replicas), seawallPlan)
		runs, err := inRounds(ctx, l, plans, rounds, func(via route) (LoadRun, error) {
			result, err := s.storm(ctx, l, via, variants[0], who, agents[variants[0].credentials])
			if err != nil {
				return LoadRun{}, err
			}
			return result.loadRun(result.lists), nil
		})
		if err == nil {
			several, one = runs[0], runs[1]
		}
		return err
	})
	return one, several, err
}

func (r listResult) asRun() StormRun {
	quiet, leases := r.quiet[0], r.disturbed[0]
	run := StormRun{
		Route: r.route, Began: r.began, Timeline: slices.Concat(quiet.samples, leases.samples),
		QuietLeases: quiet.Summary, Leases: leases.Summary, Lists: r.lists, Outcome: r.outcome(),
	}
	for _, probe := range r.disturbed[1:] {
		run.Others.Sent += probe.Sent
		run.Others.Failed += probe.Failed
	}
	return run
}
