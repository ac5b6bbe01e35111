package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	// stormMargin allows for the requests before a storm was named, and the waits after it.
	stormMargin = time.Minute
	// leastRecorded has room for hourly jobs, and for every informer to renew its watch.
	leastRecorded = time.Hour
)

// faultReasons are the reasons that say nothing of enforcing: the request or the apiserver was at fault.
var faultReasons = []string{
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

func hindrancesOf(h *policyv1.History, row *policyv1.Totals, counts []*policyv1.OutcomeCount) (all []Hindrance) {
	for _, o := range counts {
		if o.GetReason() == "" || o.GetRequests() == 0 {
			continue
		}
		first, last := timeOf(o.GetFirst()), timeOf(o.GetLast())
		storms := slices.DeleteFunc(stormsOf(h, row), func(s *policyv1.PastStorm) bool { return !overlaps(s, first, last) })
		inStorm := func(t time.Time) bool {
			return slices.ContainsFunc(storms, func(s *policyv1.PastStorm) bool { return overlaps(s, t, t) })
		}
		// A block ends its storm and then goes on refusing, so only its first refusal must be in the storm.
		lasts := strings.HasPrefix(o.GetReason(), "block") || o.GetReason() == "lockdown"
		all = append(all, Hindrance{
			Workload: row.GetWorkload(), Shape: row.GetShape(), Storm: o.GetReason() == "storm" || inStorm(first) && (lasts || inStorm(last)),
			Regardless: !strings.HasPrefix(outcomeName(o.GetOutcome()), "would-") && (!h.GetEnforced() || slices.Contains(faultReasons, o.GetReason())),
			Outcome:    outcomeName(o.GetOutcome()), Reason: o.GetReason(), Rule: o.GetRule(), Requests: o.GetRequests(), Of: row.GetTally().GetRequests(),
			MeanWait: o.GetTotalWait() / float64(o.GetRequests()), LongestWait: o.GetLongestWait(), First: first, Last: last, storms: storms,
		})
	}
	return all
}

func overlaps(s *policyv1.PastStorm, first, last time.Time) bool {
	return timeOf(s.GetStart()).Sub(last) <= stormMargin && first.Sub(timeOf(s.GetEnd())) <= stormMargin
}

func hasLoads(h *policyv1.History) bool {
	return slices.ContainsFunc(h.GetTotals(), func(row *policyv1.Totals) bool { return row.GetParts().GetScope() != "" })
}

// blindSpotsOf says why a history that shows no harm may still hide some.
func blindSpotsOf(h *policyv1.History) []string {
	spots := []string{}
	if h.GetEnforced() {
		return spots
	}
	if !hasLoads(h) {
		if h.GetReplayed() {
			spots = append(spots, "the log has no LIST and no watch, so its audit policy must leave reads out")
		} else {
			spots = append(spots, "no LIST and no watch has come through seawall")
		}
	}
	// Only the periods with requests are there, so a gap does not count.
	if recorded := time.Duration(len(h.GetPeriods())) * h.GetStep().AsDuration(); recorded < leastRecorded {
		recorded = min(recorded, timeOf(h.GetUntil()).Sub(timeOf(h.GetFrom())))
		spots = append(spots, fmt.Sprintf("there are requests from only %s, and a verdict takes an hour", recorded.Round(time.Second)))
	}
	return append(spots, h.GetBlindSpots()...)
}

// countHindered counts the storms, and the workloads outside any, that have a hindrance which counts selects.
func (r *Report) countHindered(counts func(Hindrance) bool) (storms, outsideStorms int) {
	stormsHeld, workloads := map[*policyv1.PastStorm]bool{}, map[string]bool{}
	for _, h := range r.Hindered {
		switch {
		case h.Regardless || !counts(h):
		case h.Storm:
			storms = 1 // even if its record was dropped
			for _, s := range h.storms {
				stormsHeld[s] = true
			}
		default:
			workloads[h.Workload] = true
		}
	}
	return max(storms, len(stormsHeld)), len(workloads)
}

func (h Hindrance) onlyObserved() bool { return strings.HasPrefix(h.Outcome, "would-") }

func (r *Report) verdict() string {
	switch {
	case r.Total.Requests == 0:
		return "No request was recorded in that time."
	case r.history.GetEnforced():
		return r.whatHappened()
	}
	return r.whetherToEnforce()
}

func (r *Report) whatHappened() string {
	storms, outsideStorms := r.countHindered(func(h Hindrance) bool { return !h.onlyObserved() })
	var words string
	switch {
	case outsideStorms > 0:
		words = fmt.Sprintf("There %s. Outside any storm, seawall held back %s.", r.wereStorms(), view.Count(outsideStorms, "workload"))
	case storms == 0:
		words = fmt.Sprintf("Seawall held nobody back, and there %s.", r.wereStorms())
	case storms < len(r.Storms):
		words = fmt.Sprintf("Seawall held back %d of %d storms, and nobody else.", storms, len(r.Storms))
	default:
		words = fmt.Sprintf("Seawall held back %s, and nobody else.", view.Count(storms, "storm"))
	}
	if _, spared := r.countHindered(Hindrance.onlyObserved); spared > 0 {
		words += fmt.Sprintf(" While it only observed, it would have held back %s outside any storm.", view.Count(spared, "workload"))
	}
	return words
}

func (r *Report) whetherToEnforce() string {
	storms, outsideStorms := r.countHindered(Hindrance.onlyObserved)
	var found string
	if len(r.Storms) > 0 || len(r.BlindSpots) == 0 {
		found = fmt.Sprintf(" There %s.", r.wereStorms())
	}
	switch {
	case outsideStorms > 0:
		return fmt.Sprintf("Look before you enforce: outside any storm, that would have held back %s.%s", view.Count(outsideStorms, "workload"), found)
	case len(r.BlindSpots) > 0:
		return strings.TrimSpace(fmt.Sprintf("%s No verdict on enforcing: %s.", found, strings.Join(r.BlindSpots, "; ")))
	case storms == 0:
		return fmt.Sprintf("You may enforce: nobody would have been delayed or refused by seawall, and there %s.", r.wereStorms())
	}
	return fmt.Sprintf("You may enforce: that would have held back %s, and nobody else.", view.Count(storms, "storm"))
}

func (r *Report) wereStorms() string {
	switch len(r.Storms) {
	case 0:
		return "was no storm"
	case 1:
		return "was 1 storm"
	}
	return "were " + view.Count(len(r.Storms), "storm")
}
