package report

import (
	"fmt"
	"slices"
	"time"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	// The apiserver was failing in the periods in which it failed such a part of the requests, if those add up to leastErrors.
	failingPart, leastErrors = 0.05, 10
	mostGrowers              = 3
)

// troublesOf says when the apiserver was failing, and who last grew etcd.
func troublesOf(h *policyv1.History) []string {
	troubles := []string{}
	var from, until time.Time
	var errors, requests uint64
	for _, period := range h.GetPeriods() {
		if t := period.GetTally(); t.GetUpstreamErrors() > 0 && float64(t.GetUpstreamErrors()) >= failingPart*float64(t.GetRequests()) {
			if until = timeOf(period.GetStart()).Add(h.GetStep().AsDuration()); errors == 0 {
				from = timeOf(period.GetStart())
			}
			errors, requests = errors+t.GetUpstreamErrors(), requests+t.GetRequests()
		}
	}
	if errors >= leastErrors {
		troubles = append(troubles, fmt.Sprintf("The apiserver was failing between %s and %s UTC: it answered %d of %d requests with a 5xx.",
			from.Format(time.DateTime), until.Format(time.DateTime), errors, requests))
	}
	told := map[[2]string]bool{}
	for _, event := range slices.Backward(h.GetEvents()) {
		g := event.GetEtcdGrowth()
		if key := [2]string{g.GetWorkload(), g.GetResource()}; g != nil && !told[key] && len(told) < mostGrowers {
			told[key], troubles = true, append(troubles, fmt.Sprintf("At %s UTC: %s.", timeOf(event.GetTime()).Format(time.DateTime), view.EtcdGrowth(g)))
		}
	}
	return troubles
}
