package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// Honest traffic is unharmed if it takes at most HarmlessRatio times its direct
// time, or HarmlessDelay more.
const (
	HarmlessRatio = 1.5
	HarmlessDelay = 200 * time.Millisecond
)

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
	ownLab func(context.Context, Setup, io.Writer, func(*lab) error) error
	seed   func(context.Context, *lab) (honestTraffic, error)
}

// honestTraffic fails only if the case could not be staged.
type honestTraffic func(context.Context, route) (HarmRun, error)

// A HarmRun is one case on one route.
type HarmRun struct {
	Took time.Duration
	// Requests are the honest ones. None is retried.
	Requests load.Summary
	// Quick is the time of a request beside slow ones, if the case has one.
	Quick time.Duration
	// Recovery is nil unless etcd stalled.
	Recovery *Recovery
}

// A HarmResult has a run for each round, on the routes that were chosen.
type HarmResult struct {
	Name, Description string
	// Again marks the second time through each seawall.
	Again bool
	Routes[HarmRun]
}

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

// Run fails if seawall harmed a case.
func (h Harm) Run(ctx context.Context, out io.Writer) error {
	results, err := h.Compare(ctx, out, 1, func() {})
	if err != nil {
		return err
	}
	table := report.NewTable(direct, "failed", throughSeawall, "failed", "verdict")
	var problems []error
	for _, r := range results {
		label, verdict := r.Name, "pass"
		if r.Again {
			label += ", again"
		}
		if err := r.judge(); err != nil {
			verdict, problems = "FAIL", append(problems, fmt.Errorf("%s: %w", label, err))
		} else if len(r.Direct) == 0 || len(r.Seawall) == 0 {
			verdict = "not compared"
		}
		table.Row(label, slices.Concat(harmCells(r.Direct), harmCells(r.Seawall), []string{verdict})...)
	}
	table.Print(out)
	return errors.Join(problems...)
}

func harmCells(runs []HarmRun) []string {
	if len(runs) == 0 {
		return []string{"-", "-"}
	}
	return []string{runs[0].times(), report.Failures(runs[0].Requests)}
}

func (r HarmRun) times() string {
	text := report.Duration(r.Took)
	if r.Quick > 0 {
		text += ", the quick one " + report.Duration(r.Quick)
	}
	if r.Recovery != nil {
		text += ", back after " + report.Duration(r.Recovery.Took)
	}
	return text
}

// judge looks at the first round.
func (r HarmResult) judge() error {
	if len(r.Direct) > 0 && r.Direct[0].Requests.Failed > 0 {
		return fmt.Errorf("it fails even directly: %s", report.Failures(r.Direct[0].Requests))
	}
	if len(r.Seawall) == 0 {
		return nil
	}
	run := r.Seawall[0]
	var problems []error
	within := func(what string, took, limit time.Duration) {
		if took > limit {
			problems = append(problems, fmt.Errorf("%s took %s through seawall, want at most %s", what, report.Duration(took), report.Duration(limit)))
		}
	}
	if run.Requests.Failed > 0 {
		problems = append(problems, fmt.Errorf("failed through seawall: %s", report.Failures(run.Requests)))
	}
	if len(r.Direct) > 0 {
		within("it", run.Took, harmlessLimit(r.Direct[0].Took))
		within("the quick request", run.Quick, harmlessLimit(r.Direct[0].Quick))
	}
	if run.Recovery != nil {
		within("recovery", run.Recovery.Took, RecoveryLimit)
		if run.Recovery.StormsNamed > 0 {
			problems = append(problems, errors.New("seawall named a storm"))
		}
	}
	return errors.Join(problems...)
}

func harmlessLimit(directly time.Duration) time.Duration {
	return max(time.Duration(HarmlessRatio*float64(directly)), directly+HarmlessDelay)
}

// Compare repeats the cases. It calls onlyWaiting once nothing but the slow watchers
// is left, so that the caller can use the machine meanwhile.
func (h Harm) Compare(ctx context.Context, out io.Writer, rounds int, onlyWaiting func()) (results []HarmResult, _ error) {
	var sharing []harmCase
	for _, c := range h.cases() {
		switch {
		case !slices.Contains(h.Cases, c.name):
		case c.ownLab == nil:
			sharing = append(sharing, c)
		default:
			if err := c.ownLab(ctx, h.Setup, out, func(l *lab) error {
				own, err := h.compareIn(ctx, l, []harmCase{c}, rounds, func() {})
				results = append(results, own...)
				return err
			}); err != nil {
				return nil, err
			}
		}
	}
	if len(sharing) == 0 {
		return results, nil
	}
	err := h.inLabWith(ctx, out, controlplane.Options{APIServerFlags: []string{ampleSeats}}, func(l *lab) error {
		shared, err := h.compareIn(ctx, l, sharing, rounds, onlyWaiting)
		results = append(shared, results...)
		return err
	})
	return results, err
}

func (h Harm) compareIn(ctx context.Context, l *lab, chosen []harmCase, rounds int, onlyWaiting func()) (_ []HarmResult, err error) {
	plans, results := plainPlans(h.Routes), make([][]HarmResult, len(chosen))
	traffic := make([]honestTraffic, len(chosen))
	for i, c := range chosen {
		if traffic[i], err = c.prepare(ctx, l); err != nil {
			return nil, err
		}
	}
	all, ctx := errgroup.WithContext(ctx)
	for i, c := range chosen {
		if c.background {
			results[i] = []HarmResult{{Name: c.name, Description: c.description, Routes: routesOf(plans, inBackground(ctx, l, all, plans, rounds, traffic[i]))}}
		}
	}
	all.Go(func() (err error) {
		for i, c := range chosen {
			if c.background {
				continue
			}
			if results[i], err = h.repeat(ctx, l, c, rounds, traffic[i]); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
		onlyWaiting()
		return nil
	})
	err = all.Wait()
	return slices.Concat(results...), err
}

// repeat returns the result of the first times, and perhaps that of the second.
func (h Harm) repeat(ctx context.Context, l *lab, c harmCase, rounds int, send honestTraffic) ([]HarmResult, error) {
	plans, twice := plainPlans(h.Routes), h.Twice && !c.once
	var second Routes[HarmRun]
	first, err := inRounds(ctx, l, plans, rounds, func(via route) (HarmRun, error) {
		run, err := send(ctx, via)
		if err != nil || !twice {
			return run, err
		}
		pause(ctx, repeatAfter)
		again, err := send(ctx, via)
		if via.seawall != nil {
			second.Seawall = append(second.Seawall, again)
		} else {
			second.Direct = append(second.Direct, again)
		}
		return run, err
	})
	if err != nil {
		return nil, err
	}
	results := []HarmResult{{Name: c.name, Description: c.description, Routes: routesOf(plans, first)}}
	if twice {
		results = append(results, HarmResult{Name: c.name, Description: c.description, Again: true, Routes: second})
	}
	return results, nil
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
		l.progress.Step(fmt.Sprintf("Case %s, %s: %s, and %s failed", c.name, via.name, run.times(), report.Failures(run.Requests)))
		l.showFailures("request", run.Requests)
		return run, ctx.Err()
	}, err
}

// fromPods connects the pods before they send.
func fromPods(ids []controlplane.Identity, send func(context.Context, load.Fleet) (HarmRun, error)) honestTraffic {
	return func(ctx context.Context, via route) (HarmRun, error) {
		pods, err := via.connect(ctx, ids)
		if err != nil {
			return HarmRun{}, err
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
