package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// harmless is the target of honest traffic's time, against its direct time.
var harmless = report.CostsOr(1.5, float64(200*time.Millisecond))

// settingsName is the small ConfigMap that several cases read.
const settingsName = "settings"

// honestTimeout is long, so that a slow request counts as slow and not as failed.
const honestTimeout = time.Minute

// ampleSeats keeps Priority and Fairness from queueing a burst. It lends out idle
// seats, and so would delay whichever route came first.
const ampleSeats = "--max-requests-inflight=10000"

// repeatAfter lets a client's burst refill at the default rate, which is no part of the cases.
const repeatAfter = 2 * time.Second

// Harm sends honest traffic to a calm apiserver. Each round of each case has a
// seawall of its own.
type Harm struct {
	Setup
	Cases, Routes []string
	// The slow watcher reads WatchEvents, one in each WatchInterval.
	WatchEvents   int
	WatchInterval time.Duration
	// StallPods is the size of the cluster whose etcd stalls.
	StallPods int
	// Twice repeats a case through the same seawall, which by then has learned from it.
	Twice bool
}

// A harmCase is one kind of honest client.
type harmCase struct {
	name, description string
	// background marks one that mostly waits, and so runs once, beside the others.
	background bool
	// once marks one that is long, and repeats itself anyway.
	once bool
	// ownLab is set for one whose control plane would disturb the others.
	ownLab func(context.Context, Run, Setup, func(*lab) error) error
	seed   func(context.Context, *lab) (honestTraffic, error)
}

// honestTraffic fails only if the case could not be staged.
type honestTraffic func(context.Context, *route) (harmRun, error)

// A harmRun is one case on one route.
type harmRun struct {
	took time.Duration
	// requests are the honest ones. None is retried.
	requests load.Summary
	// quick is the time of a request beside slow ones, if the case has one.
	quick time.Duration
	// recovery is nil unless etcd stalled.
	recovery *recovery
}

// harmRuns are those of one case: by route, by round, and then the first time and any second.
type harmRuns [][][]harmRun

func (h Harm) cases() []harmCase {
	return []harmCase{
		namespacesCase(), webhookCase(), impersonationCase(), uploadCase(), h.slowWatchCase(),
		validationCase(), aggregatedCase(), tokensCase(), progressCase(), h.stallsCase(),
	}
}

// HarmCaseNames returns the values of Harm.Cases.
func HarmCaseNames() (names []string) {
	for _, c := range (Harm{}).cases() {
		names = append(names, c.name)
	}
	return names
}

// Measure repeats the cases, and lets the next scenario start once only the slow watchers are left.
func (h Harm) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	if !slices.Contains(h.Routes, "seawall") {
		return nil, errOnlyDirect
	}
	chosen := slices.DeleteFunc(h.cases(), func(c harmCase) bool { return !slices.Contains(h.Cases, c.name) })
	runs := map[string]harmRuns{}
	var sharing []harmCase
	for _, c := range chosen {
		if c.ownLab == nil {
			sharing = append(sharing, c)
		} else if err := c.ownLab(ctx, r, h.Setup, func(l *lab) error { return h.compare(ctx, l, []harmCase{c}, runs, func() {}) }); err != nil {
			return nil, err
		}
	}
	if len(sharing) > 0 {
		h.plane.APIServerFlags = []string{ampleSeats}
		if err := h.inLab(ctx, r, func(l *lab) error { return h.compare(ctx, l, sharing, runs, r.StartNext) }); err != nil {
			return nil, err
		}
	}

	method := fmt.Sprintf("Each case runs %s on a calm apiserver, directly and through a cold seawall. \"Again\" is a second time through the same seawall. "+
		"No request is retried. The time is that of all the LISTs in `namespaces`, and otherwise of the slowest honest request.", r.Repeats())
	var figures []report.Figure
	var problems error
	for _, c := range chosen {
		method += fmt.Sprintf(" In `%s`, %s.", c.name, c.description)
		figures = append(figures, runs[c.name].figures(c.name)...)
		problems = errors.Join(problems, runs[c.name].checkDirect(c.name))
	}
	return []report.Section{{Title: "Honest traffic", Method: method, Table: report.TableOf(figures...)}}, problems
}

// checkDirect fails if a case does so without seawall, since its figures then show nothing.
func (runs harmRuns) checkDirect(name string) error {
	for _, run := range slices.Concat(slices.Concat(runs[:len(runs)-1]...)...) {
		if run.requests.Failed > 0 {
			return fmt.Errorf("%s fails even directly: %s", name, report.Failures(run.requests))
		}
	}
	return nil
}

// figures has no peer unless there are two routes, of which the first is direct.
func (runs harmRuns) figures(name string) (figures []report.Figure) {
	ours, direct := runs[len(runs)-1], slices.Concat(runs[:len(runs)-1]...)
	for i, sample := range ours[0] {
		label := "`" + name + "`"
		if i > 0 {
			label += ", again"
		}
		add := func(measure string, u report.Unit, target report.Target, value func(harmRun) float64) {
			of := func(times []harmRun) float64 { return value(times[i]) }
			figures = append(figures, report.Against(label+": "+measure, u, report.SamplesOf(ours, of), report.SamplesOf(direct, of), stockPlan.name, target))
		}
		add("time", report.Seconds, harmless, func(run harmRun) float64 { return float64(run.took) })
		add("refused or failed", report.Plain, report.NoneEver, func(run harmRun) float64 { return float64(run.requests.Failed) })
		if sample.quick > 0 {
			add("time of the quick request", report.Seconds, harmless, func(run harmRun) float64 { return float64(run.quick) })
		}
		if sample.recovery != nil {
			add("throughput back after", report.Seconds, report.AtMost(recoveryLimit), func(run harmRun) float64 { return float64(run.recovery.took) })
			add("storms named", report.Plain, report.NoneEver, func(run harmRun) float64 { return float64(run.recovery.stormsNamed) })
		}
	}
	return figures
}

// compare adds the runs of the chosen cases to into. It calls onlyWaiting once none but background cases are left.
func (h Harm) compare(ctx context.Context, l *lab, chosen []harmCase, into map[string]harmRuns, onlyWaiting func()) (err error) {
	plans, traffic := plansOf(h.Routes), make([]honestTraffic, len(chosen))
	for i, c := range chosen {
		l.step("Seeding %s: %s", c.name, c.description)
		if traffic[i], err = c.seed(ctx, l); err != nil {
			return err
		}
	}
	all, ctx := errgroup.WithContext(ctx)
	for i, c := range chosen {
		if c.background {
			into[c.name] = inBackground(ctx, l, all, plans, func(via *route) ([]harmRun, error) { return h.send(ctx, l, via, c, traffic[i]) })
		}
	}
	all.Go(func() (err error) {
		for i, c := range chosen {
			if c.background {
				continue
			}
			if into[c.name], err = inRounds(ctx, l, plans, l.Rounds, func(via *route) ([]harmRun, error) { return h.send(ctx, l, via, c, traffic[i]) }); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
		onlyWaiting()
		return nil
	})
	return all.Wait()
}

// send returns the first time through a route, and perhaps a second.
func (h Harm) send(ctx context.Context, l *lab, via *route, c harmCase, traffic honestTraffic) (runs []harmRun, _ error) {
	for {
		run, err := traffic(ctx, via)
		if err != nil {
			return nil, err
		}
		l.step("Case %s, %s: %s failed, and it took %s", c.name, via.name, report.Failures(run.requests), report.Duration(run.took))
		l.showFailures("request", run.requests)
		if runs = append(runs, run); len(runs) == 2 || !h.Twice || c.once || c.background {
			return runs, ctx.Err()
		}
		pause(ctx, repeatAfter)
	}
}

// fromPods connects the pods anew each time, before they send.
func fromPods(ids []controlplane.Identity, send func(context.Context, load.Fleet) (harmRun, error)) honestTraffic {
	return func(ctx context.Context, via *route) (harmRun, error) {
		pods, err := via.connect(ctx, ids...)
		if err != nil {
			return harmRun{}, err
		}
		defer pods.Close()
		return send(ctx, pods)
	}
}

func atOnce(ctx context.Context, into *load.Recorder, count int, send func(ctx context.Context, i int) error) {
	var sending sync.WaitGroup
	due := time.Now()
	for i := range count {
		sending.Go(func() {
			into.MeasureWithin(ctx, due, honestTimeout, func(ctx context.Context) error { return send(ctx, i) })
		})
	}
	sending.Wait()
}

// slowestOf is the run of a case whose requests do not wait for each other.
func slowestOf(requests *load.Recorder) harmRun {
	summary := requests.Summary()
	return harmRun{took: summary.Max, requests: summary}
}

func listOnce(ctx context.Context, into *load.Recorder, client *load.Client, path string) {
	into.MeasureWithin(ctx, time.Now(), honestTimeout, func(ctx context.Context) error {
		_, err := client.ListOnce(ctx, load.List{Path: path})
		return err
	})
}
