package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// defaultShutdownDelay is seawall's own, which the harness otherwise turns off.
const defaultShutdownDelay = "--shutdown-delay-duration=5s"

// How soon seawall must react.
const (
	avoidedTarget = 5 * time.Second
	movedTarget   = 30 * time.Second
	evenTarget    = 2 * time.Minute
)

// Failover kills, freezes and restarts two apiservers by turns, and then restarts
// seawall, while informers follow a steady stream of writes.
type Failover struct {
	Setup
	Informers int // at least 20
	Rate      int // writes a second
	// Rounds of the three faults. Two bring each to each apiserver.
	Rounds int
	// Hold is the usual time that a fault lasts after seawall has dealt with it, and
	// that passes before the next.
	Hold time.Duration
	Seed uint64
	// Untimed reports how long seawall took without judging it.
	Untimed bool
}

type failoverResult struct {
	faults []fault
	spread spread
	account
}

// Run fails if a write or an event went astray, or seawall reacted too slowly.
func (f Failover) Run(ctx context.Context, out io.Writer) error {
	return f.inLabWith(ctx, out, controlplane.Options{APIServers: 2}, func(l *lab) error {
		t, err := f.newTraffic(ctx, l)
		if err != nil {
			return err
		}
		defer t.close()
		l.progress.Step(fmt.Sprintf("Starting %s informers, %d writes and %d reads a second (seed %d)",
			report.Count(f.Informers), f.Rate, readsPerWrite*f.Rate, f.Seed))
		if err := t.start(ctx, f.Rate); err != nil {
			return err
		}
		result, err := f.sabotage(ctx, &saboteur{lab: l, traffic: t, usual: f.Hold, choices: rand.New(rand.NewPCG(f.Seed, 0))})
		if err != nil {
			return err
		}
		for _, fault := range result.faults {
			l.showFailures("read, "+fault.name, fault.reads.Summary())
			l.showFailures("write, "+fault.name, fault.writes.Summary())
		}
		l.showWarnings()
		result.print(out)
		if f.Untimed {
			return result.judge()
		}
		return errors.Join(result.judge(), result.judgeSpeed())
	})
}

func (f Failover) sabotage(ctx context.Context, s *saboteur) (r failoverResult, err error) {
	if err := s.awaitWhole(ctx); err != nil {
		return r, err
	}
	// Each fault drives all watches to the apiserver that the next one strikes.
	for n := range f.Rounds * len(apiserverFaults) {
		if err := s.cause(ctx, apiserverFaults[n%len(apiserverFaults)], n%2); err != nil {
			return r, err
		}
	}
	if r.spread, err = s.awaitEven(ctx); err != nil {
		return r, err
	}
	if err := s.cause(ctx, restartSeawall, 0); err != nil {
		return r, err
	}
	r.faults = s.faults
	r.account, err = s.traffic.finish(ctx, s.lab)
	return r, err
}

func (r failoverResult) print(out io.Writer) {
	duration := func(d time.Duration) string {
		if d == 0 {
			return "-"
		}
		return report.Duration(d)
	}
	faults := report.NewTable("watches", "avoided after", "watches ended after", "reads failed", "writes failed", "relists, 410 / other")
	for _, f := range r.faults {
		faults.Row(f.name, report.Count(f.watches), duration(f.untilAvoided), duration(f.untilMoved),
			report.Failures(f.reads.Summary()), report.Failures(f.writes.Summary()), fmt.Sprintf("%d / %d", f.gone, f.needless))
	}
	faults.Print(out)

	totals := report.NewTable(throughSeawall)
	totals.Row("Acknowledged writes lost", report.Count(r.Lost)+" of "+report.Count(r.Acknowledged))
	totals.Row("Writes applied twice", report.Count(r.Duplicated))
	totals.Row("Failed writes that were applied", report.Count(r.AppliedAnyway)+" of "+report.Count(r.Unacknowledged))
	totals.Row("Events that informers missed", report.Count(r.missed)+" of "+report.Count(r.events))
	totals.Row("Relists after the apiserver's 410", report.Count(r.AfterGone))
	totals.Row("Other relists", report.Count(len(r.Needless)))
	totals.Row("Even again after the last restart", report.Duration(r.spread.after))
	totals.Row("Requests then", fmt.Sprintf("%d and %d", r.spread.requests[0], r.spread.requests[1]))
	totals.Row("Watches then", fmt.Sprintf("%d and %d", r.spread.watches[0], r.spread.watches[1]))
	totals.Print(out)
}

func (r failoverResult) judge() error {
	var problems []error
	if r.Lost > 0 || r.Duplicated > 0 {
		problems = append(problems, fmt.Errorf("%d acknowledged writes were lost, and %d writes applied twice", r.Lost, r.Duplicated))
	}
	if r.missed > 0 {
		problems = append(problems, fmt.Errorf("informers missed %d events", r.missed))
	}
	if len(r.Needless) > 0 {
		problems = append(problems, fmt.Errorf("informers relisted %d times without a 410, one because: %w", len(r.Needless), r.Needless[0]))
	}
	unexplained := r.Unacknowledged
	for _, f := range r.faults {
		unexplained -= f.writes.Summary().Failed
		reads := f.reads.Summary()
		if f.kind == kill && reads.Failed > 0 {
			problems = append(problems, fmt.Errorf("%s: later reads failed: %s", f.name, report.Failures(reads)))
		}
		if f.watches == 0 || reads.Sent == 0 {
			problems = append(problems, fmt.Errorf("%s: it struck %d watches and %d reads, which shows nothing", f.name, f.watches, reads.Sent))
		}
	}
	if unexplained > 0 {
		problems = append(problems, fmt.Errorf("%d writes failed before any fault", unexplained))
	}
	return errors.Join(problems...)
}

func (r failoverResult) judgeSpeed() error {
	var problems []error
	within := func(what string, took, target time.Duration) {
		if took > target {
			problems = append(problems, fmt.Errorf("%s after %s, want %s at most", what, report.Duration(took), target))
		}
	}
	for _, f := range r.faults {
		within(f.name+": new requests avoided it", f.untilAvoided, avoidedTarget)
		within(f.name+": its watches ended", f.untilMoved, movedTarget)
	}
	within("the apiservers were even", r.spread.after, evenTarget)
	return errors.Join(problems...)
}
