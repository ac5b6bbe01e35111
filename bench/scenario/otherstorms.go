package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// OtherStorms has agents repeat a request that is no LIST, or a LIST that they
// abandon, beside the probes of [ListStorm].
type OtherStorms struct {
	Setup
	Pods, ObjectKB               int
	GetInterval, FastGetInterval time.Duration
	// The rates are for a second: Events written, and pods changed.
	WriteRate, ChangeRate int
	Duration, Baseline    time.Duration
	Storms, Routes        []string
}

// An otherStorm is one kind of traffic.
type otherStorm struct {
	name, description string
	// overrun is how long its last requests may outlast the storm.
	overrun time.Duration
	// prepare runs before the baseline, and returns the traffic.
	prepare func(context.Context, *stormStage) (func(), error)
	// countsLists asks how many of its LISTs the apiserver ran at once.
	countsLists bool
	// patient is the same storm from agents that never give up, if these do.
	patient *otherStorm
}

// A stormStage is one run of a storm: who takes part, and what became of their requests.
type stormStage struct {
	stormCast
	lab    *lab
	via    route
	probes *probeSet
	fleet  load.Fleet // the agents

	requests load.Recorder
	// Only a storm of watches has these.
	changes  load.Recorder
	watchers *watchers
	stamps   stampSet // of the changes that were served
}

// A stormCast is the identities that all the storms share.
type stormCast struct {
	who     stormProbers
	agents  []controlplane.Identity
	changer controlplane.Identity
}

type otherResult struct {
	trial
	requests, changes load.Summary
	events            Deliveries
	mostLists         int
}

func (s OtherStorms) kinds() []otherStorm {
	return []otherStorm{
		s.getStorm("get", s.GetInterval), s.getStorm("get-fast", s.FastGetInterval), s.writeStorm(), s.watchStorm(deliveryGrace, nil),
		s.openAPIStorm(), s.abandonedStorm("abandoned", false), s.abandonedStorm("abandoned-table", true),
	}
}

// OtherStormNames returns the values of OtherStorms.Storms.
func OtherStormNames() (names []string) {
	for _, kind := range (OtherStorms{}).kinds() {
		names = append(names, kind.name)
	}
	return names
}

// OtherStormRouteNames returns the values of OtherStorms.Routes.
func OtherStormRouteNames() []string { return append(PlainRouteNames(), "mirror") }

func (s OtherStorms) chosen() []otherStorm {
	return slices.DeleteFunc(s.kinds(), func(kind otherStorm) bool { return !slices.Contains(s.Storms, kind.name) })
}

var (
	auditAgentsLists = controlplane.Options{Audit: true, AuditRule: agentsListsRule}
	patientPlan      = routePlan{name: "patient, " + throughSeawall, viaSeawall: true}
)

// Run prints a table for each storm, and fails if a probe failed through seawall.
func (s OtherStorms) Run(ctx context.Context, out io.Writer) error {
	return s.inLabWith(ctx, out, auditAgentsLists, func(l *lab) error {
		cast, err := s.seed(ctx, l)
		if err != nil {
			return err
		}
		var problems []error
		for _, kind := range s.chosen() {
			plans := plainPlans(s.Routes)
			if kind.patient != nil && slices.Contains(s.Routes, "seawall") {
				plans = append(plans, patientPlan)
			}
			runs, err := onEachRoute(ctx, l, plans, func(via route) (otherResult, error) {
				if via.name == patientPlan.name {
					return s.storm(ctx, l, via, *kind.patient, cast)
				}
				return s.storm(ctx, l, via, kind, cast)
			})
			if err != nil {
				return errors.Join(append(problems, err)...)
			}
			printOtherStorm(out, kind, runs)
			if err := judgeTrials(runs); err != nil {
				problems = append(problems, fmt.Errorf("storm %s: %w", kind.name, err))
			}
		}
		return errors.Join(problems...)
	})
}

// An OtherStormResult is the runs of one storm.
type OtherStormResult struct {
	Name, Description string
	Routes[LoadRun]
	// Patient has the runs through seawall of agents that wait, if the storm's give up.
	Patient []LoadRun
	Earlier []LoadRun
}

// Compare repeats each storm through seawall. It sends each directly only once, to
// show that it is a storm, and last, so that no backlog reaches the runs that are judged.
func (s OtherStorms) Compare(ctx context.Context, out io.Writer, rounds int) ([]OtherStormResult, error) {
	chosen := s.chosen()
	results := make([]OtherStormResult, len(chosen))
	return results, s.inLabWith(ctx, out, auditAgentsLists, func(l *lab) error {
		cast, err := s.seed(ctx, l)
		if err != nil {
			return err
		}
		repeat := func(kind otherStorm, plan routePlan, rounds int) ([]LoadRun, error) {
			runs, err := inRounds(ctx, l, []routePlan{plan}, rounds, func(via route) (LoadRun, error) {
				result, err := s.storm(ctx, l, via, kind, cast)
				if err != nil {
					return LoadRun{}, err
				}
				return result.asRun(), nil
			})
			return slices.Concat(runs...), err
		}
		for i, kind := range chosen {
			results[i].Name, results[i].Description = kind.name, kind.description
			if results[i].Seawall, err = repeat(kind, seawallPlan, rounds); err != nil {
				return err
			}
			for _, plan := range s.earlierPlans() {
				if results[i].Earlier, err = repeat(kind, plan, rounds); err != nil {
					return err
				}
			}
			if kind.patient != nil {
				if results[i].Patient, err = repeat(*kind.patient, patientPlan, rounds); err != nil {
					return err
				}
			}
		}
		for i, kind := range chosen {
			if results[i].Direct, err = repeat(kind, stockPlan, 1); err != nil {
				return err
			}
		}
		return nil
	})
}

// asRun counts the changes of a watch storm, since they set its pace.
func (r otherResult) asRun() LoadRun {
	if r.changes.Sent > 0 {
		return r.loadRun(r.changes)
	}
	run := r.loadRun(r.requests)
	run.MostLists = r.mostLists
	return run
}

// seed prepares every storm, so that each meets the same cluster whichever are chosen.
func (s OtherStorms) seed(ctx context.Context, l *lab) (cast stormCast, err error) {
	who, agents, err := ListStorm{Setup: s.Setup, Pods: s.Pods}.seed(ctx, l, variants[:1])
	if err != nil {
		return cast, err
	}
	changer, err := l.seedChanger(ctx)
	return stormCast{who, agents[oneAccount], changer}, errors.Join(err, s.seedLargeObject(ctx, l), l.allowEvents(ctx))
}

func (s OtherStorms) storm(ctx context.Context, l *lab, via route, kind otherStorm, cast stormCast) (_ otherResult, err error) {
	limit := s.Duration + kind.overrun
	stage := &stormStage{stormCast: cast, lab: l, via: via}
	if stage.probes, stage.fleet, err = l.connectStorm(ctx, via, cast.who, cast.agents, s.Baseline+limit); err != nil {
		return otherResult{}, err
	}
	defer stage.probes.close()
	traffic, err := kind.prepare(ctx, stage)
	if err != nil {
		return otherResult{}, err
	}
	t, err := l.runTrial(ctx, via, stage.probes, s.Baseline, disturbance{
		title: fmt.Sprintf("Storm %s, %s: %s, for %s", kind.name, via.name, kind.description, s.Duration),
		limit: limit,
		run: func() {
			end := time.Now().Add(s.Duration)
			traffic()
			pause(ctx, time.Until(end))
		},
		status: func() string { return "its requests failed: " + report.Failures(stage.requests.Summary()) },
	})
	result := otherResult{trial: t, requests: stage.requests.Summary(), changes: stage.changes.Summary()}
	if stage.watchers != nil {
		result.events = stage.watchers.deliveries(stage.stamps.all())
	}
	if kind.countsLists && err == nil {
		result.mostLists, err = l.mostListsRunning(ctx, t.began, t.began.Add(s.Duration))
	}
	l.showFailures("request of the storm", result.requests)
	l.showFailures("change of a pod", result.changes)
	return result, err
}

func printOtherStorm(out io.Writer, kind otherStorm, runs []otherResult) {
	fmt.Fprintf(out, "\nStorm %s: %s\n", kind.name, kind.description)
	trialTable(runs, func(row func(string, func(otherResult) string)) {
		row("Storm: requests served", func(r otherResult) string { return report.Share(r.requests.Served(), r.requests.Sent) })
		row("Storm: requests failed", func(r otherResult) string { return report.Failures(r.requests) })
		if runs[0].changes.Sent > 0 {
			row("Storm: changes of pods failed", func(r otherResult) string { return report.Failures(r.changes) })
			row("Storm: latency of a change, p50 / p99", func(r otherResult) string { return report.Latency(r.changes) })
			row("Storm: events delivered", func(r otherResult) string { return report.Share(r.events.Due-r.events.Lost, r.events.Due) })
			row("Storm: events delivered twice", func(r otherResult) string { return report.Count(r.events.Duplicated) })
		}
		if kind.countsLists {
			row("Storm: most LISTs running at the apiserver", func(r otherResult) string { return report.Count(r.mostLists) })
		}
		row("Storm: named after", otherResult.formatNamedAfter)
	}).Print(out)
}
