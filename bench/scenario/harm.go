package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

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

// repeatAfter lets a client's burst refill at the default rate, which is no part of the cases.
const repeatAfter = 2 * time.Second

// Harm sends honest traffic to a calm apiserver. Each round of each case has a
// seawall of its own.
type Harm struct {
	Setup
	Cases, Routes []string
	// StallPods is the size of the cluster whose etcd stalls.
	StallPods int
	// Twice repeats a case through the same seawall, which by then has learned from it.
	Twice bool
}

// A harmCase is one kind of honest client.
type harmCase struct {
	name, description string
	// once marks one that is long, and repeats itself anyway.
	once bool
	// inLab is for one that needs another control plane than [inAmpleLab]'s.
	inLab func(context.Context, Run, Setup, func(*lab) error) error
	seed  func(context.Context, *lab) (honestTraffic, error)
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
	return []harmCase{namespacesCase(), webhookCase(), validationCase(), aggregatedCase(), tokensCase(), progressCase(), h.stallsCase()}
}

// HarmCaseNames returns the values of Harm.Cases.
func HarmCaseNames() (names []string) {
	for _, c := range (Harm{}).cases() {
		names = append(names, c.name)
	}
	return names
}

// Measure repeats each case on a control plane of its own.
func (h Harm) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	if !slices.Contains(h.Routes, "seawall") {
		return nil, errOnlyDirect
	}
	method := fmt.Sprintf("Each case runs %s on a calm apiserver, directly and through a cold seawall. \"Again\" is a second time through the same seawall. "+
		"No request is retried. The time is that of all the LISTs in `namespaces`, and otherwise of the slowest honest request.", r.Repeats())
	var figures []report.Figure
	var problems error
	for _, c := range h.cases() {
		if !slices.Contains(h.Cases, c.name) {
			continue
		}
		runs, err := h.compare(ctx, r, c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		method += fmt.Sprintf(" In `%s`, %s.", c.name, c.description)
		figures = append(figures, runs.figures(c.name)...)
		problems = errors.Join(problems, runs.checkDirect(c.name))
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

func (h Harm) compare(ctx context.Context, r Run, c harmCase) (runs harmRuns, err error) {
	if c.inLab == nil {
		c.inLab = inAmpleLab
	}
	err = c.inLab(ctx, r, h.Setup, func(l *lab) error {
		l.step("Seeding %s: %s", c.name, c.description)
		traffic, err := c.seed(ctx, l)
		if err != nil {
			return err
		}
		runs, err = inRounds(ctx, l, plansOf(h.Routes), r.Rounds, func(via *route) ([]harmRun, error) { return h.send(ctx, l, via, c, traffic) })
		return err
	})
	return runs, err
}

// inAmpleLab keeps Priority and Fairness from queueing a burst. It lends out idle
// seats, and so would delay whichever route came first.
func inAmpleLab(ctx context.Context, r Run, s Setup, experiment func(*lab) error) error {
	s.plane.APIServerFlags = append(s.plane.APIServerFlags, "--max-requests-inflight=10000")
	return s.inLab(ctx, r, experiment)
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
		if runs = append(runs, run); len(runs) == 2 || !h.Twice || c.once {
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
