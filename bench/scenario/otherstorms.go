package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// OtherStorms has agents repeat a request that is no LIST, or a LIST that they
// abandon, beside the probes of [ListStorm].
type OtherStorms struct {
	Setup
	ObjectKB                     int
	GetInterval, FastGetInterval time.Duration
	// The rates are for a second: Events written, and pods changed.
	WriteRate, ChangeRate int
	Duration              time.Duration
	Storms, Routes        []string
}

// An otherStorm is one kind of traffic.
type otherStorm struct {
	disturbance
	// patient is the same storm from agents that never give up, if these do.
	patient *disturbance
}

func (s OtherStorms) kinds() []otherStorm {
	return []otherStorm{
		{disturbance: s.getStorm("get", s.GetInterval)},
		{disturbance: s.getStorm("get-fast", s.FastGetInterval)},
		{disturbance: s.writeStorm()},
		{disturbance: s.watchStorm()},
		{disturbance: s.openAPIStorm()},
		s.abandonedStorm("abandoned", false),
		s.abandonedStorm("abandoned-table", true),
	}
}

// OtherStormNames returns the values of OtherStorms.Storms.
func OtherStormNames() (names []string) {
	for _, kind := range (OtherStorms{}).kinds() {
		names = append(names, kind.name)
	}
	return names
}

// stormTrials are those of one storm through one kind of seawall, and those that it is compared with.
type stormTrials struct {
	otherStorm
	plan                           routePlan
	ours, earlier, waiting, direct []*trial
}

// Measure repeats each storm through seawall. It sends each directly only once, to
// show that it is a storm, and last, so that no backlog reaches the runs that are judged.
func (s OtherStorms) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	plans := slices.DeleteFunc(plansOf(s.Routes), func(plan routePlan) bool { return plan.seawalls == 0 })
	if len(plans) == 0 {
		return nil, errOnlyDirect
	}
	s.plane = controlplane.Options{Audit: true, AuditRule: agentsListsRule}
	return s.measure(ctx, r, func(ctx context.Context, l *lab) (sections []report.Section, _ error) {
		err := s.seed(ctx, l)
		// After an error, it runs no more.
		repeat := func(d disturbance, rounds int, plans ...routePlan) []*trial {
			var runs [][]*trial
			if err == nil {
				runs, err = l.trials(ctx, d, rounds, plans...)
			}
			return slices.Concat(runs...)
		}
		var all []stormTrials
		for _, kind := range slices.DeleteFunc(s.kinds(), func(kind otherStorm) bool { return !slices.Contains(s.Storms, kind.name) }) {
			for _, plan := range plans {
				t := stormTrials{otherStorm: kind, plan: plan, ours: repeat(kind.disturbance, r.Rounds, plan)}
				t.earlier = repeat(kind.disturbance, r.Rounds, s.earlierPlans()...)
				if kind.patient != nil {
					t.waiting = repeat(*kind.patient, r.Rounds, plan)
				}
				all = append(all, t)
			}
		}
		direct := map[string][]*trial{}
		for _, t := range all {
			if slices.Contains(s.Routes, "direct") && direct[t.name] == nil {
				direct[t.name] = repeat(t.disturbance, 1, stockPlan)
			}
			if err != nil {
				return sections, err
			}
			t.direct = direct[t.name]
			sections = append(sections, t.section(r))
		}
		return sections, err
	})
}

// seed prepares every storm, so that each meets the same cluster whichever are chosen.
func (s OtherStorms) seed(ctx context.Context, l *lab) error {
	if err := l.seedStorm(ctx, plainVariant); err != nil {
		return err
	}
	return errors.Join(l.seedChanger(ctx), l.cluster.ConfigMap(ctx, stormNamespace, largeObject, s.ObjectKB*1000), l.allowEvents(ctx))
}

func (t stormTrials) section(r Run) report.Section {
	title := "The " + t.name + " storm"
	if t.plan.name != seawallPlan.name {
		title += ", " + t.plan.name
	}
	method := fmt.Sprintf("For %g s, %s. It runs %s through a cold seawall", t.duration.Seconds(), t.description, r.Repeats())
	if len(t.direct) > 0 {
		method += ", and once directly"
	}
	c := comparison{t.ours, t.direct, stockPlan.name}
	figures := append([]report.Figure{
		c.figure(probesFailed, report.NoneEver),
		c.figure(leaseP99, report.NoTarget),
		c.figure(leaseSlowdown, littleSlowdown),
		c.alone(namedAfter, namedInTime),
	}, c.noLeaderLate()...)
	if t.patient != nil {
		figures = append(figures, comparison{t.ours, t.waiting, "patient agents"}.figure(mostListsRunning, report.Costs(1)))
	}
	figures = append(append(figures, c.servedBeside(t.earlier)...), c.figure(servedOfOffered("The storm's requests", t.ours[0]), report.NoTarget))
	if t.ours[0].events > 0 {
		figures = append(figures, c.figure(eventsDelivered, report.NoTarget))
	}
	return report.Section{Title: title, Method: method + ".", Table: report.TableOf(append(figures, c.figure(generatorCores, report.NoTarget))...)}
}
