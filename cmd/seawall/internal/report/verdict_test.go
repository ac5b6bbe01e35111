package report

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func TestOnlyAStormOrAFaultExcusesAHindrance(t *testing.T) {
	hour := func(h int) *timestamppb.Timestamp {
		return timestamppb.New(time.Date(2026, 3, 1, h, 0, 0, 0, time.UTC))
	}
	const refused, wouldRefuse = policyv1.Outcome_OUTCOME_REFUSED, policyv1.Outcome_OUTCOME_WOULD_REFUSE
	for _, c := range []struct {
		workload, reason string
		outcome          policyv1.Outcome
		at               int
		enforced         bool
		verdict          string
	}{
		{"agent", "queue-timeout", wouldRefuse, 12, false, "You may enforce: that would have held back 1 storm"},
		{"agent", "rule-deny", wouldRefuse, 17, false, "Look before you enforce"},
		{"bystander", "client-rate", wouldRefuse, 12, false, "Look before you enforce"},
		{"(unidentified)", "bad-token", refused, 17, false, "You may enforce: nobody"},
		{"bystander", "upstream-down", refused, 17, true, "Seawall held nobody back"},
		{"agent", "rule-deny", wouldRefuse, 12, true, "Seawall held nobody back, and there was 1 storm."},
		{"bystander", "client-rate", wouldRefuse, 12, true, "While it only observed, it would have held back 1 workload"},
		{"agent", "block", refused, 12, true, "Seawall held back 1 storm, and nobody else"},
		{"bystander", "block", refused, 12, true, "Outside any storm, seawall held back 1 workload"},
	} {
		count := &policyv1.OutcomeCount{Outcome: c.outcome, Reason: c.reason, Requests: 1, First: hour(c.at), Last: hour(c.at)}
		if c.reason == "block" {
			count.Last = hour(23)
		}
		got := Of(&policyv1.History{
			Periods: make([]*policyv1.Period, 60), Step: durationpb.New(time.Minute),
			Observed: !c.enforced, Enforced: c.enforced, Storms: []*policyv1.PastStorm{{Workload: "agent", Shape: "list pods", Start: hour(11), End: hour(13)}},
			Totals: []*policyv1.Totals{{Workload: c.workload, Shape: "list pods", Parts: &policyv1.ShapeParts{Scope: "cluster"}, Tally: &policyv1.Tally{Requests: 1, Outcomes: []*policyv1.OutcomeCount{count}}}},
		})
		if !strings.Contains(got.Verdict, c.verdict) {
			t.Errorf("%+v gave %q", c, got.Verdict)
		}
	}
}
