package scenario

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

func TestFailoverMissesEachTargetAlone(t *testing.T) {
	broken := errors.New("broken")
	outcome := func(err error) *load.Recorder {
		r := new(load.Recorder)
		r.Measure(t.Context(), time.Now(), func(context.Context) error { return err })
		return r
	}
	for _, tt := range []struct {
		missed string
		spoil  func(*failoverRun)
	}{
		{"", func(*failoverRun) {}},
		{"Acknowledged writes lost, of 0", func(r *failoverRun) { r.Lost++ }},
		{"Writes applied twice", func(r *failoverRun) { r.Duplicated++ }},
		{"Writes that failed before any fault", func(r *failoverRun) { r.Unacknowledged++ }},
		{"Reads that failed after a kill", func(r *failoverRun) { r.faults[0].reads = outcome(broken) }},
		{"Events that informers missed, of 0", func(r *failoverRun) { r.missed++ }},
		{"Other relists", func(r *failoverRun) { r.Needless = []error{broken} }},
		{"Faults that struck no watch or no read", func(r *failoverRun) { r.faults[0].watches = 0 }},
		{"Faults that struck no watch or no read", func(r *failoverRun) { r.faults[1].reads = new(load.Recorder) }},
		{"A failed apiserver avoided after, at worst", func(r *failoverRun) { r.faults[0].untilAvoided++ }},
		{"Its watches ended after, at worst", func(r *failoverRun) { r.faults[0].untilMoved++ }},
		{"Even again after the last apiserver restart", func(r *failoverRun) { r.spread.after++ }},
	} {
		// This run has every loss that is allowed, and takes as long as is allowed.
		r := failoverRun{
			faults: []fault{
				{kind: kill, watches: 1, reads: outcome(nil), writes: outcome(broken), untilAvoided: avoidedTarget, untilMoved: movedTarget},
				{kind: restartSeawall, watches: 1, reads: outcome(broken), writes: outcome(broken)},
			},
			spread:  spread{after: evenTarget},
			account: account{Audit: load.Audit{Unacknowledged: 2, AppliedAnyway: 1}, Relists: load.Relists{AfterGone: 1}},
		}
		tt.spoil(&r)
		table := report.TableOf(append(r.lossFigures(), Failover{}.speedFigures(r)...)...)
		if got := strings.Join(table.Missed, "; "); got != tt.missed {
			t.Errorf("missed %q, want %q", got, tt.missed)
		}
	}
}
