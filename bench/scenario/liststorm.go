package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/bench/seed"
	"seawall.dev/seawall/test/controlplane"
)

// healthySlowdown is the most that a storm may multiply the leases' p99.
const healthySlowdown = 5

// ListStorm has an agent on every node list all pods again and again, beside
// the probes. A LIST fails when its agent's next turn is due, but no sooner than
// a probe would.
type ListStorm struct {
	Setup
	Pods, Replicas               int
	Interval, Duration, Baseline time.Duration
	Variants, Routes             []string
}

type listResult struct {
	trial
	lists load.Summary
	// servedInTime leaves out the LISTs that finished after the storm's duration.
	servedInTime, attempts int
	mirrored               int
	servedBytes            int64
}

func (r listResult) served() int { return r.lists.Served() }

// Run prints a table for each variant, and fails if a probe failed through seawall.
func (s ListStorm) Run(ctx context.Context, out io.Writer) error {
	return s.inLab(ctx, out, "", func(l *lab) error {
		chosen := variantsNamed(variants, s.Variants)
		who, agents, err := s.seed(ctx, l, chosen)
		if err != nil {
			return err
		}
		var problems []error
		for _, v := range chosen {
			plans := withReplicas(v.plans(s.Routes), s.Replicas)
			if v.credentials == mastersCertificate && (slices.Contains(s.Routes, "tuned") || slices.Contains(s.Routes, "one-seat")) {
				l.progress.Step("Skipping tuned APF, which cannot reach system:masters")
			}
			if len(plans) == 0 {
				continue
			}
			runs, err := onEachRoute(ctx, l, plans, func(via route) (listResult, error) {
				return s.storm(ctx, l, via, v, who, agents[v.credentials])
			})
			if err != nil {
				return errors.Join(append(problems, err)...)
			}
			s.print(out, v, runs)
			if err := judgeTrials(runs); err != nil {
				problems = append(problems, fmt.Errorf("variant %s: %w", v.name, err))
			}
		}
		return errors.Join(problems...)
	})
}

func (s ListStorm) seed(ctx context.Context, l *lab, chosen []variant) (who stormProbers, agents map[credentials][]controlplane.Identity, err error) {
	if who, err = l.seedStormProbers(ctx); err != nil {
		return who, nil, err
	}
	if err := l.seedPods(ctx, s.Pods); err != nil {
		return who, nil, err
	}
	agents, err = l.seedAgents(ctx, chosen, s.Nodes)
	return who, agents, err
}

func (l *lab) seedPods(ctx context.Context, count int) error {
	l.progress.Step(fmt.Sprintf("Seeding %s pods of %d KB", report.Count(count), seed.PodBytes>>10))
	return l.cluster.Pods(ctx, count)
}

func (s ListStorm) storm(ctx context.Context, l *lab, via route, v variant, who stormProbers, ids []controlplane.Identity) (listResult, error) {
	timeout := max(s.Interval, load.Timeout)
	limit := s.Duration + timeout
	probes, agents, err := l.connectStorm(ctx, via, who, ids, s.Baseline+limit)
	if err != nil {
		return listResult{}, err
	}
	defer probes.close()

	var (
		lists                                         load.Recorder
		servedInTime, mirrored, attempts, servedBytes atomic.Int64
	)
	schedule := load.Schedule{Clients: len(agents), Every: s.Interval, For: s.Duration, Synchronized: v.synchronized}
	run := func() {
		end := time.Now().Add(s.Duration)
		schedule.Run(ctx, func(turn load.Turn) {
			lists.MeasureWithin(ctx, turn.Due, timeout, func(ctx context.Context) error {
				download, err := agents[turn.Client].List(ctx, v.listOf(l.cluster.Nodes[turn.Client]))
				attempts.Add(int64(download.Attempts))
				if err != nil {
					return err
				}
				servedBytes.Add(download.Bytes)
				if download.Mirrored {
					mirrored.Add(1)
				}
				if time.Now().Before(end) {
					servedInTime.Add(1)
				}
				return nil
			})
		})
		pause(ctx, time.Until(end))
	}
	t, err := l.runTrial(ctx, via, probes, s.Baseline, disturbance{
		title: fmt.Sprintf("LIST storm (%s), %s: %s agents each list %s every %s, for %s",
			v.name, via.name, report.Count(len(agents)), v.subject(), s.Interval, s.Duration),
		limit: limit,
		run:   run,
		status: func() string {
			return "LISTs served: " + report.Count(lists.Summary().Served())
		},
	})
	return listResult{
		trial: t, lists: lists.Summary(), mirrored: int(mirrored.Load()),
		servedInTime: int(servedInTime.Load()), attempts: int(attempts.Load()), servedBytes: servedBytes.Load(),
	}, err
}

func (s ListStorm) print(out io.Writer, v variant, runs []listResult) {
	fmt.Fprintf(out, "\nLIST storm: %s\n", v.name)
	trialTable(runs, func(row func(string, func(listResult) string)) {
		row("Storm: LISTs served", func(r listResult) string { return report.Share(r.served(), r.lists.Sent) })
		if slices.Contains(s.Routes, "mirror") {
			row("Storm: served from memory", func(r listResult) string { return report.Count(r.mirrored) })
		}
		row(fmt.Sprintf("Storm: served within its %s", s.Duration), func(r listResult) string { return report.Count(r.servedInTime) })
		row("Storm: LISTs failed", func(r listResult) string { return report.Failures(r.lists) })
		row("Storm: requests, with retries", func(r listResult) string { return report.Count(r.attempts) })
		row("Storm: size of one answer", func(r listResult) string {
			if r.served() == 0 {
				return "-"
			}
			return fmt.Sprintf("%.2f MB", float64(r.servedBytes)/float64(r.served())/1e6)
		})
		row("Storm: named after", listResult.formatNamedAfter)
	}).Print(out)
	compareWithTuned(out, runs)
}

func compareWithTuned(out io.Writer, runs []listResult) {
	best, found := bestTuned(runs)
	if !found {
		return
	}
	caveat := ""
	if !best.leasesHealthy() {
		caveat = fmt.Sprintf(" No tuning kept every lease, with a p99 within %dx.", healthySlowdown)
	}
	for _, r := range runs {
		if r.protected && best.served() > 0 {
			// Rounded down, so that it never claims more than was measured.
			percent := math.Floor(100 * float64(r.served()) / float64(best.served()))
			fmt.Fprintf(out, "LISTs served %s: %.0f%% of those with %s (%s against %s).%s\n",
				r.route, percent, best.route, report.Count(r.served()), report.Count(best.served()), caveat)
		}
	}
}

// bestTuned returns the tuning that served most, of those that kept the leases
// healthy if any did.
func bestTuned(runs []listResult) (best listResult, found bool) {
	for _, r := range runs {
		if !slices.ContainsFunc(tunedPlans, func(plan routePlan) bool { return plan.name == r.route }) {
			continue
		}
		switch {
		case !found:
			best, found = r, true
		case r.leasesHealthy() != best.leasesHealthy():
			if r.leasesHealthy() {
				best = r
			}
		case r.served() > best.served():
			best = r
		}
	}
	return best, found
}

func (r listResult) leasesHealthy() bool {
	return r.disturbed[0].Failed == 0 && r.leaseSlowdown() <= healthySlowdown
}
