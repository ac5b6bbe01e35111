package scenario

import (
	"context"
	"errors"
	"fmt"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// GrowthFactor is between the small and the large fleet, and likewise for pods.
const GrowthFactor = 10

// A FleetCost is what a number of agents cost the apiserver once their copy is open.
type FleetCost struct {
	Agents         int
	Lists, Watches load.Summary
	// Loads are LISTs of all pods, and Proofs seawall's own of none.
	Loads, Proofs int
	// ForwardedWatches are the agents', and OwnWatches seawall's.
	ForwardedWatches, OwnWatches int
	Reviews                      int
}

// Fleets has a part of the agents list and watch, and then all of them.
func (m *MirrorLab) Fleets(ctx context.Context) (few, many FleetCost, err error) {
	agents := m.agents[oneAccount]
	if few, err = m.fleet(ctx, agents[:max(1, len(agents)/GrowthFactor)]); err != nil {
		return few, many, err
	}
	many, err = m.fleet(ctx, agents)
	return few, many, err
}

func (m *MirrorLab) fleet(ctx context.Context, ids []controlplane.Identity) (cost FleetCost, err error) {
	l := m.lab
	err = l.onRoute(ctx, mirrorPlan, func(via route) error {
		kubelets, heartbeats, err := l.connectKubelets(ctx, via)
		if err != nil {
			return err
		}
		defer kubelets.Close()
		openers, err := m.connectOpeners(ctx, via)
		if err != nil {
			return err
		}
		defer openers.Close()
		if err := l.openCopy(ctx, via, openers); err != nil {
			return err
		}
		present, err := l.presentVersion(ctx)
		if err != nil {
			return err
		}
		before, err := l.fleetCostSoFar(ctx, via)
		if err != nil {
			return err
		}
		// They connect only now, so that every review of their tokens counts.
		agents, err := via.connect(ctx, ids)
		if err != nil {
			return err
		}
		defer agents.Close()

		l.progress.Step(fmt.Sprintf("%s agents list and watch all pods, %s, for %s", report.Count(len(agents)), via.name, m.GrowFor))
		var lists, openings load.Recorder
		watchers := startWatchers(ctx, agents, present, &openings)
		defer watchers.stop()
		l.progress.During(func() string { return "LISTs served: " + report.Count(lists.Summary().Served()) },
			func() { heartbeats.Run(ctx, m.GrowFor) },
			func() { pause(ctx, m.GrowFor) },
			func() { m.keepListing(ctx, agents, &lists) })
		after, err := l.fleetCostSoFar(ctx, via)
		cost = FleetCost{
			Agents: len(agents), Lists: lists.Summary(), Watches: openings.Summary(),
			Loads: after.Loads - before.Loads, Proofs: after.Proofs - before.Proofs, Reviews: after.Reviews - before.Reviews,
			ForwardedWatches: after.ForwardedWatches - before.ForwardedWatches, OwnWatches: after.OwnWatches - before.OwnWatches,
		}
		l.showFailures("LIST", cost.Lists)
		l.showFailures("watch", cost.Watches)
		return err
	})
	return cost, err
}

func (m *MirrorLab) keepListing(ctx context.Context, agents load.Fleet, lists *load.Recorder) {
	load.Schedule{Clients: len(agents), Every: m.Interval, For: m.GrowFor}.Run(ctx, func(turn load.Turn) {
		lists.MeasureWithin(ctx, turn.Due, max(m.Interval, load.Timeout), func(ctx context.Context) error {
			_, err := agents[turn.Client].List(ctx, load.List{Path: allPodsPath, Protobuf: true, Gzip: true})
			return err
		})
	})
}

func (l *lab) fleetCostSoFar(ctx context.Context, via route) (FleetCost, error) {
	used, usedErr := l.usageSoFar(ctx, l.directRoute())
	pods, podsErr := l.podTrafficSoFar(ctx)
	metrics, metricsErr := via.seawall.Metrics(ctx)
	watches := func(match controlplane.Labels) int {
		match["kind"] = "watch"
		return int(metrics.Sum("seawall_mirror_requests_total", match))
	}
	forwarded := watches(controlplane.Labels{}) - watches(controlplane.Labels{"result": "served"}) - watches(controlplane.Labels{"result": "refused"})
	return FleetCost{Loads: pods.loads, Proofs: pods.smallLists, ForwardedWatches: forwarded, OwnWatches: pods.watches - forwarded, Reviews: used.reviews},
		errors.Join(usedErr, podsErr, metricsErr)
}

// Openers is twice the watchers that open a copy: ten make the demand costly, and ten more a fleet.
const Openers = 40

// connectOpeners picks agents that no fleet includes, so that they warm no cache for it.
func (m *MirrorLab) connectOpeners(ctx context.Context, via route) (load.Fleet, error) {
	ids := m.agents[separateAccounts]
	return via.connect(ctx, ids[:min(Openers, len(ids))])
}

// openCopy has agents watch until seawall has a protobuf copy of the pods.
func (l *lab) openCopy(ctx context.Context, via route, openers load.Fleet) error {
	present, err := l.presentVersion(ctx)
	if err != nil {
		return err
	}
	var openings load.Recorder
	defer startWatchers(ctx, openers, present, &openings).stop()
	var ended bool
	_, err = await(ctx, func() error {
		metrics, err := via.seawall.Metrics(ctx)
		ended = metrics.Sum("seawall_mirror_copies_ended_total", nil) > 0
		open := metrics.Sum("seawall_mirror_copy_state", controlplane.Labels{"resource": "pods", "state": "open"}) > 0
		if err == nil && !ended && (!open || openings.Summary().Sent < len(openers)) {
			return errors.New("seawall has no copy of the pods")
		}
		return err
	})
	if ended {
		return fmt.Errorf("seawall could not keep a copy of the pods; it logged:\n%s", via.seawall.Log())
	}
	return err
}
