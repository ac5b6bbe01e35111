package scenario

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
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

type failoverRun struct {
	faults []fault
	spread spread
	account
}

// Measure wants no write or event to go astray, and seawall to react in time.
func (f Failover) Measure(ctx context.Context, r Run) ([]report.Section, error) {
	f.plane.APIServers = 2
	return f.measure(ctx, r, func(ctx context.Context, l *lab) ([]report.Section, error) {
		followers, writers, err := l.seedTraffic(ctx, f.Informers)
		if err != nil {
			return nil, err
		}
		run, err := onRoute(ctx, l, seawallPlanWith(defaultShutdownDelay), func(via *route) (failoverRun, error) {
			t, err := f.connectTraffic(ctx, via, followers, writers)
			if err != nil {
				return failoverRun{}, err
			}
			return f.failOver(ctx, l, via.seawalls[0], t)
		})
		if err != nil {
			return nil, err
		}
		return []report.Section{
			{
				Title:  "What each fault cost",
				Method: fmt.Sprintf("Every fault strikes amid a burst of %d writes. A row counts that burst and the requests that start before the next fault.", burstWrites),
				Table:  run.faultsTable(),
			},
			{
				Title: "Failover",
				Method: fmt.Sprintf("Two apiservers serve %s client-go informers, %d writes and %d reads a second. They are killed, frozen and restarted by turns, "+
					"and then the one seawall is restarted. A write that may have arrived is never sent again, so it fails.", report.Count(f.Informers), f.Rate, readsPerWrite*f.Rate),
				Table: report.TableOf(append(run.lossFigures(), f.speedFigures(run)...)...),
			},
		}, nil
	})
}

func (f Failover) failOver(ctx context.Context, l *lab, seawall *controlplane.Seawall, t *traffic) (failoverRun, error) {
	l.step("Starting %s informers, %d writes and %d reads a second (seed %d)", report.Count(f.Informers), f.Rate, readsPerWrite*f.Rate, f.Seed)
	defer t.stop()
	if err := t.start(ctx, f.Rate); err != nil {
		return failoverRun{}, err
	}
	r, err := f.sabotage(ctx, &saboteur{lab: l, seawall: seawall, traffic: t, usual: f.Hold, choices: rand.New(rand.NewPCG(f.Seed, 0))})
	if err != nil {
		return r, err
	}
	for _, fault := range r.faults {
		l.showFailures("read, "+fault.name, fault.reads.Summary())
		l.showFailures("write, "+fault.name, fault.writes.Summary())
	}
	if len(r.Needless) > 0 {
		l.step("  one relist without a 410: %v", r.Needless[0])
	}
	l.showWarnings(seawall)
	return r, nil
}

// showWarnings prints what seawall has logged above the level of information.
func (l *lab) showWarnings(seawall *controlplane.Seawall) {
	for line := range strings.Lines(seawall.Log()) {
		if strings.Contains(line, `"level":"WARN"`) || strings.Contains(line, `"level":"ERROR"`) {
			l.step("  seawall logged %s", strings.TrimSpace(line))
		}
	}
}

func (f Failover) sabotage(ctx context.Context, s *saboteur) (r failoverRun, err error) {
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

func (r failoverRun) faultsTable() *report.Table {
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
	return faults
}

func (r failoverRun) lossFigures() []report.Figure {
	failedInCalm, failedAfterKill, idleFaults := r.Unacknowledged, 0, 0
	for _, f := range r.faults {
		failedInCalm -= f.writes.Summary().Failed
		reads := f.reads.Summary()
		if f.kind == kill {
			failedAfterKill += reads.Failed
		}
		if f.watches == 0 || reads.Sent == 0 {
			idleFaults++
		}
	}
	return []report.Figure{
		report.Alone("Acknowledged writes lost, of "+report.Count(r.Acknowledged), report.Plain, r.Lost, report.NoneEver),
		report.Alone("Writes applied twice", report.Plain, r.Duplicated, report.NoneEver),
		report.Alone("Failed writes that were applied, of "+report.Count(r.Unacknowledged), report.Plain, r.AppliedAnyway, report.NoTarget),
		report.Alone("Writes that failed before any fault", report.Plain, failedInCalm, report.NoneEver),
		report.Alone("Reads that failed after a kill", report.Plain, failedAfterKill, report.NoneEver),
		report.Alone("Events that informers missed, of "+report.Count(r.events), report.Plain, r.missed, report.NoneEver),
		report.Alone("Relists after the apiserver's 410", report.Plain, r.AfterGone, report.NoTarget),
		report.Alone("Other relists", report.Plain, len(r.Needless), report.NoneEver),
		// Such a fault shows nothing.
		report.Alone("Faults that struck no watch or no read", report.Plain, idleFaults, report.NoneEver),
	}
}

func (f Failover) speedFigures(r failoverRun) []report.Figure {
	within := func(limit time.Duration) report.Target {
		if f.Untimed {
			return report.NoTarget
		}
		return report.AtMost(limit)
	}
	var avoided, moved time.Duration
	for _, fault := range r.faults {
		avoided, moved = max(avoided, fault.untilAvoided), max(moved, fault.untilMoved)
	}
	figures := []report.Figure{
		report.Alone("A failed apiserver avoided after, at worst", report.Seconds, avoided, within(avoidedTarget)),
		report.Alone("Its watches ended after, at worst", report.Seconds, moved, within(movedTarget)),
		report.Alone("Even again after the last apiserver restart", report.Seconds, r.spread.after, within(evenTarget)),
	}
	for i := range r.spread.requests {
		figures = append(figures,
			report.Alone(fmt.Sprintf("Apiserver %d then: requests in %g s", i, r.spread.window.Seconds()), report.Plain, r.spread.requests[i], report.NoTarget),
			report.Alone(fmt.Sprintf("Apiserver %d then: watches", i), report.Plain, r.spread.watches[i], report.NoTarget))
	}
	return figures
}
