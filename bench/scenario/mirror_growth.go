package scenario

import (
	"context"
	"errors"
	"fmt"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// growthFactor is between the small and the large fleet, and likewise for pods.
const growthFactor = 10

// A fleetCost is what a number of agents cost the apiserver once their copy is open.
type fleetCost struct {
	agents         int
	lists, watches load.Summary
	// loads are LISTs of all pods, and proofs seawall's own of none.
	loads, proofs int
	// forwardedWatches are the agents', and ownWatches seawall's.
	forwardedWatches, ownWatches int
	reviews                      int
}

// growth has a part of the agents list and watch, then all of them, and then adds pods.
func (m *mirrorLab) growth(ctx context.Context) ([]report.Section, error) {
	agents := m.lab.agents[oneAccount]
	var costs [2]fleetCost
	for i, count := range []int{max(1, len(agents)/growthFactor), len(agents)} {
		var err error
		if costs[i], err = onRoute(ctx, m.lab, mirrorPlan, func(via *route) (fleetCost, error) { return m.fleet(ctx, via, agents[:count]) }); err != nil {
			return nil, err
		}
	}
	fleets := m.fleetSection(costs[0], costs[1])
	sizes, err := m.sizes(ctx)
	return append([]report.Section{fleets}, sizes...), err
}

func (m *mirrorLab) fleetSection(few, many fleetCost) report.Section {
	both := func(measure string, ofMany, ofFew int, target report.Target) report.Figure {
		return report.Against(measure, report.Plain, report.Once(ofMany), report.Once(ofFew), report.Count(few.agents)+" agents", target)
	}
	return report.Section{
		Title: "The mirror with more agents",
		Method: fmt.Sprintf("Once %d other clients have had a cold seawall with `--mirror=auto` open its copy, %s agents connect. For %g s each watches all pods "+
			"and lists them every %g s, as protobuf with gzip, while the nodes renew their leases. %s It runs once so, and once with %s agents. "+
			"The apiserver's own metrics count its LISTs, watches and reviews. Seawall's proofs are LISTs of one absent name, and its own watches are short "+
			"while readers wait for proofs. Time bounds the number of both, so they are shown apart.",
			Openers, report.Count(many.agents), m.GrowFor.Seconds(), m.Interval.Seconds(), m.describeCluster(), report.Count(few.agents)),
		Table: report.TableOf(
			both("Agents' LISTs served", many.lists.Served(), few.lists.Served(), report.NoTarget),
			both("Agents' watches opened", many.watches.Served(), few.watches.Served(), report.NoTarget),
			both("Agents' LISTs and watches that failed", many.lists.Failed+many.watches.Failed, few.lists.Failed+few.watches.Failed, report.NoTarget),
			both("Loads of all pods at the apiserver", many.loads, few.loads, report.AtMost(few.loads)),
			both("Agents' watches forwarded to it", many.forwardedWatches, few.forwardedWatches, report.AtMost(few.forwardedWatches)),
			both("Seawall's own watches", many.ownWatches, few.ownWatches, report.NoTarget),
			both("Seawall's proofs", many.proofs, few.proofs, report.NoTarget),
			both("Reviews that reached the apiserver", many.reviews, few.reviews, report.NoTarget),
		),
	}
}

func (m *mirrorLab) fleet(ctx context.Context, via *route, ids []controlplane.Identity) (cost fleetCost, _ error) {
	l := m.lab
	_, heartbeats, err := l.connectKubelets(ctx, via)
	if err != nil {
		return cost, err
	}
	openers, err := m.connectOpeners(ctx, via)
	if err != nil {
		return cost, err
	}
	if err := l.openCopy(ctx, via, openers); err != nil {
		return cost, err
	}
	present, presentErr := l.presentVersion(ctx)
	before, beforeErr := l.fleetCostSoFar(ctx, via)
	// They connect only now, so that every review of their tokens counts.
	agents, err := via.connect(ctx, ids...)
	if err := errors.Join(presentErr, beforeErr, err); err != nil {
		return cost, err
	}

	l.step("%s agents list and watch all pods, %s, for %s", report.Count(len(agents)), via.name, m.GrowFor)
	var lists, leases load.Recorder
	watching := startWatchers(ctx, agents, present)
	defer watching.stop()
	l.Progress.During(func() string { return "LISTs served: " + report.Count(lists.Summary().Served()) },
		func() { heartbeats.Run(ctx, &leases, m.GrowFor, nil) },
		func() { pause(ctx, m.GrowFor) },
		func() { m.keepListing(ctx, agents, &lists) })
	after, err := l.fleetCostSoFar(ctx, via)
	cost = fleetCost{
		agents: len(agents), lists: lists.Summary(), watches: watching.openings.Summary(),
		loads: after.loads - before.loads, proofs: after.proofs - before.proofs, reviews: after.reviews - before.reviews,
		forwardedWatches: after.forwardedWatches - before.forwardedWatches, ownWatches: after.ownWatches - before.ownWatches,
	}
	l.showFailures("LIST", cost.lists)
	l.showFailures("watch", cost.watches)
	return cost, err
}

func (m *mirrorLab) keepListing(ctx context.Context, agents load.Fleet, lists *load.Recorder) {
	schedule := load.Schedule{Clients: len(agents), Every: m.Interval, For: m.GrowFor}
	schedule.Measure(ctx, lists, max(m.Interval, load.Timeout), func(ctx context.Context, turn load.Turn) error {
		_, err := agents[turn.Client].List(ctx, load.List{Path: allPodsPath, Protobuf: true, Gzip: true})
		return err
	})
}

func (l *lab) fleetCostSoFar(ctx context.Context, via *route) (fleetCost, error) {
	used, usedErr := l.usageSoFar(ctx, nil)
	pods, podsErr := l.podTrafficSoFar(ctx)
	metrics, metricsErr := via.seawalls[0].Metrics(ctx)
	watches := func(match controlplane.Labels) int {
		match["kind"] = "watch"
		return int(metrics.Sum("seawall_mirror_requests_total", match))
	}
	forwarded := watches(controlplane.Labels{}) - watches(controlplane.Labels{"result": "served"}) - watches(controlplane.Labels{"result": "refused"})
	return fleetCost{loads: pods.loads, proofs: pods.smallLists, forwardedWatches: forwarded, ownWatches: pods.watches - forwarded, reviews: used.reviews},
		errors.Join(usedErr, podsErr, metricsErr)
}

// Openers is twice the watchers that open a copy: ten make the demand costly, and ten more a fleet.
const Openers = 40

// connectOpeners picks agents that no fleet includes, so that they warm no cache for it.
func (m *mirrorLab) connectOpeners(ctx context.Context, via *route) (load.Fleet, error) {
	ids := m.lab.agents[separateAccounts]
	return via.connect(ctx, ids[:min(Openers, len(ids))]...)
}

// openCopy has agents watch until seawall has a protobuf copy of the pods.
func (l *lab) openCopy(ctx context.Context, via *route, openers load.Fleet) error {
	present, err := l.presentVersion(ctx)
	if err != nil {
		return err
	}
	watching := startWatchers(ctx, openers, present)
	defer watching.stop()
	var ended bool
	err = await(ctx, func() error {
		metrics, err := via.seawalls[0].Metrics(ctx)
		ended = metrics.Sum("seawall_mirror_copies_ended_total", nil) > 0
		open := metrics.Sum("seawall_mirror_copy_state", controlplane.Labels{"resource": "pods", "state": "open"}) > 0
		if err == nil && !ended && (!open || watching.openings.Summary().Sent < len(openers)) {
			return errors.New("seawall has no copy of the pods")
		}
		return err
	})
	if ended {
		return fmt.Errorf("seawall could not keep a copy of the pods; it logged:\n%s", via.seawalls[0].Log())
	}
	return err
}
