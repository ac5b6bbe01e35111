package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

// Honest traffic is unharmed if it takes at most HarmlessRatio times its direct
// time, or HarmlessDelay more.
const (
	HarmlessRatio = 1.5
	HarmlessDelay = 200 * time.Millisecond
)

// honestTimeout is long, so that a slow request counts as slow and not as failed.
const honestTimeout = time.Minute

// Harm sends honest traffic to a calm apiserver. Each run of each case has a
// seawall of its own.
type Harm struct {
	Setup
	Cases, Routes []string
	// The slow watcher reads WatchEvents, one in each WatchInterval.
	WatchEvents   int
	WatchInterval time.Duration
}

// A harmCase is one kind of honest client.
type harmCase struct {
	name, description string
	// background marks one that mostly waits, and so runs beside the others.
	background bool
	seed       func(context.Context, *lab) (honestTraffic, error)
}

// honestTraffic fails only if the case could not be staged.
type honestTraffic func(context.Context, route) (HarmRun, error)

// A HarmRun is one case on one route.
type HarmRun struct {
	Took time.Duration
	// Requests are the honest ones. None is retried.
	Requests load.Summary
}

// A HarmResult has a run for each round, on the routes that were chosen.
type HarmResult struct {
	Name, Description string
	Routes[HarmRun]
}

func (h Harm) cases() []harmCase {
	return []harmCase{namespacesCase(), webhookCase(), impersonationCase(), uploadCase(), h.slowWatchCase()}
}

// HarmCaseNames returns the values of Harm.Cases.
func HarmCaseNames() (names []string) {
	for _, c := range (Harm{}).cases() {
		names = append(names, c.name)
	}
	return names
}

// Run fails if seawall harmed a case.
func (h Harm) Run(ctx context.Context, out io.Writer) error {
	results, err := h.Compare(ctx, out, 1, func() {})
	if err != nil {
		return err
	}
	table := report.NewTable(direct, "failed", throughSeawall, "failed", "verdict")
	var problems []error
	for _, r := range results {
		verdict := "pass"
		if err := r.judge(); err != nil {
			verdict, problems = "FAIL", append(problems, fmt.Errorf("%s: %w", r.Name, err))
		} else if len(r.Direct) == 0 || len(r.Seawall) == 0 {
			verdict = "not compared"
		}
		table.Row(r.Name, slices.Concat(harmCells(r.Direct), harmCells(r.Seawall), []string{verdict})...)
	}
	table.Print(out)
	return errors.Join(problems...)
}

func harmCells(runs []HarmRun) []string {
	if len(runs) == 0 {
		return []string{"-", "-"}
	}
	return []string{report.Duration(runs[0].Took), report.Failures(runs[0].Requests)}
}

// judge looks at the first round.
func (r HarmResult) judge() error {
	switch {
	case len(r.Direct) > 0 && r.Direct[0].Requests.Failed > 0:
		return fmt.Errorf("it fails even directly: %s", report.Failures(r.Direct[0].Requests))
	case len(r.Seawall) > 0 && r.Seawall[0].Requests.Failed > 0:
		return fmt.Errorf("failed through seawall: %s", report.Failures(r.Seawall[0].Requests))
	case len(r.Direct) == 0 || len(r.Seawall) == 0:
		return nil
	}
	directly, took := r.Direct[0].Took, r.Seawall[0].Took
	if limit := max(time.Duration(HarmlessRatio*float64(directly)), directly+HarmlessDelay); took > limit {
		return fmt.Errorf("took %s through seawall, want at most %s", report.Duration(took), report.Duration(limit))
	}
	return nil
}

// Compare repeats the cases. It calls onlyWaiting once nothing but the slow watchers
// is left, so that the caller can use the machine meanwhile.
func (h Harm) Compare(ctx context.Context, out io.Writer, rounds int, onlyWaiting func()) ([]HarmResult, error) {
	chosen := slices.DeleteFunc(h.cases(), func(c harmCase) bool { return !slices.Contains(h.Cases, c.name) })
	plans, results := plainPlans(h.Routes), make([]HarmResult, len(chosen))
	return results, h.inLab(ctx, out, "", func(l *lab) (err error) {
		traffic := make([]honestTraffic, len(chosen))
		for i, c := range chosen {
			results[i] = HarmResult{Name: c.name, Description: c.description}
			if traffic[i], err = c.prepare(ctx, l); err != nil {
				return err
			}
		}
		all, ctx := errgroup.WithContext(ctx)
		for i, c := range chosen {
			if c.background {
				results[i].Routes = routesOf(plans, inBackground(ctx, l, all, plans, rounds, traffic[i]))
			}
		}
		all.Go(func() error {
			for i, c := range chosen {
				if c.background {
					continue
				}
				runs, err := inRounds(ctx, l, plans, rounds, func(via route) (HarmRun, error) { return traffic[i](ctx, via) })
				if err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				}
				results[i].Routes = routesOf(plans, runs)
			}
			onlyWaiting()
			return nil
		})
		return all.Wait()
	})
}

// prepare seeds the case, and has its traffic show its progress.
func (c harmCase) prepare(ctx context.Context, l *lab) (honestTraffic, error) {
	l.progress.Step(fmt.Sprintf("Seeding %s: %s", c.name, c.description))
	send, err := c.seed(ctx, l)
	return func(ctx context.Context, via route) (HarmRun, error) {
		run, err := send(ctx, via)
		if err != nil {
			return run, err
		}
		l.progress.Step(fmt.Sprintf("Case %s, %s: %s, and %s failed", c.name, via.name, report.Duration(run.Took), report.Failures(run.Requests)))
		l.showFailures("request", run.Requests)
		return run, ctx.Err()
	}, err
}

// slowestOf is the run of a case whose requests do not wait for each other.
func slowestOf(requests *load.Recorder) HarmRun {
	summary := requests.Summary()
	return HarmRun{Took: summary.Max, Requests: summary}
}

func listOnce(ctx context.Context, into *load.Recorder, client *load.Client, path string) {
	into.MeasureWithin(ctx, time.Now(), honestTimeout, func(ctx context.Context) error {
		_, err := client.ListOnce(ctx, load.List{Path: path})
		return err
	})
}
