package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// stormMargin allows for the requests before a storm was named, and the waits after it.
const stormMargin = time.Minute

// faults are the reasons that say nothing of enforcing: the request or the apiserver was at fault.
var faults = []string{
	"bad-token", "bad-certificate", "bad-target", "body-size", "body-timeout", "body-broken",
	"front-proxy", "upstream-down", "upstream-lost", "loop", "draining", "moving", "watch-ended",
}

// stormsOf also finds those that are named after a family of workloads, or after all others.
func stormsOf(h *policyv1.History, row *policyv1.Totals) (storms []*policyv1.PastStorm) {
	demoted := slices.ContainsFunc(row.GetTally().GetOutcomes(), func(o *policyv1.OutcomeCount) bool { return o.GetReason() == "storm" })
	for _, s := range h.GetStorms() {
		if s.GetShape() == row.GetShape() && (s.GetWorkload() == row.GetWorkload() || demoted) {
			storms = append(storms, s)
		}
	}
	return storms
}

func hindrancesOf(h *policyv1.History, row *policyv1.Totals) (all []Hindrance) {
	storms := stormsOf(h, row)
	inStorm := func(t time.Time) bool {
		return slices.ContainsFunc(storms, func(s *policyv1.PastStorm) bool {
			return timeOf(s.GetStart()).Sub(t) <= stormMargin && t.Sub(timeOf(s.GetEnd())) <= stormMargin
		})
	}
	for _, o := range row.GetTally().GetOutcomes() {
		if o.GetReason() == "" || o.GetRequests() == 0 {
			continue
		}
		first, last := timeOf(o.GetFirst()), timeOf(o.GetLast())
		// A block ends the storm that it was made for, and outlasts it.
		lasts := o.GetReason() == "block" || o.GetReason() == "lockdown"
		all = append(all, Hindrance{
			Workload: row.GetWorkload(), Shape: row.GetShape(), Storm: o.GetReason() == "storm" || inStorm(first) && (lasts || inStorm(last)),
			Regardless: !strings.HasPrefix(outcomeName(o.GetOutcome()), "would-") && (!h.GetEnforced() || slices.Contains(faults, o.GetReason())),
			Outcome:    outcomeName(o.GetOutcome()), Reason: o.GetReason(), Rule: o.GetRule(), Requests: o.GetRequests(), Of: row.GetTally().GetRequests(),
			MeanWait: o.GetTotalWait() / float64(o.GetRequests()), LongestWait: o.GetLongestWait(), First: first, Last: last,
		})
	}
	return all
}

// rank is zero for what nothing explains.
func (h Hindrance) rank() int {
	switch {
	case h.Regardless:
		return 2
	case h.Storm:
		return 1
	}
	return 0
}

func (r *Report) verdict() string {
	if r.Total.Requests == 0 {
		return "No request was recorded in that time."
	}
	var bystanders []string
	for _, h := range r.Hindered {
		if h.rank() == 0 && !slices.Contains(bystanders, h.Workload) {
			bystanders = append(bystanders, h.Workload)
		}
	}
	nobody := !slices.ContainsFunc(r.Hindered, func(h Hindrance) bool { return !h.Regardless })
	storms, others := view.Count(len(r.Storms), "storm"), view.Count(len(bystanders), "workload")
	switch {
	case r.history.GetEnforced() && nobody:
		return fmt.Sprintf("Seawall held nobody back, and there %s.", wasOrWere(len(r.Storms), storms))
	case r.history.GetEnforced() && len(bystanders) == 0:
		return fmt.Sprintf("Seawall held back %s, and nobody else.", storms)
	case r.history.GetEnforced() && r.Total.Outcomes["would-delay"]+r.Total.Outcomes["would-refuse"] == 0:
		return fmt.Sprintf("There %s. Outside any storm, seawall held back %s.", wasOrWere(len(r.Storms), storms), others)
	case r.history.GetEnforced():
		return fmt.Sprintf("There %s. Outside any storm, seawall held back %s, or would have.", wasOrWere(len(r.Storms), storms), others)
	case nobody:
		return fmt.Sprintf("You may enforce: nobody would have been delayed or refused, and there %s.", wasOrWere(len(r.Storms), storms))
	case len(bystanders) == 0:
		return fmt.Sprintf("You may enforce: that would have held back %s, and nobody else.", storms)
	}
	return fmt.Sprintf("Look before you enforce: outside any storm, that would have held back %s. There %s.", others, wasOrWere(len(r.Storms), storms))
}

func wasOrWere(n int, storms string) string {
	switch n {
	case 0:
		return "was no storm"
	case 1:
		return "was " + storms
	}
	return "were " + storms
}
