package report

import (
	"fmt"

	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// Spared is the apiserver's time that seawall saved, or would have.
type Spared struct {
	// Both are seconds, estimated from each row's mean cost.
	FromMemory float64 `json:"fromMemory"`
	Refused    float64 `json:"refused"`
	// Light is how other clients' light requests fared, and WorstP99 their p99 in the worst period.
	Light    Light   `json:"lightRequests"`
	WorstP99 float64 `json:"worstP99Under"`
}

func sparedOf(h *policyv1.History) (s Spared) {
	for _, row := range h.GetTotals() {
		t := row.GetTally()
		mean := (t.GetCost() - row.GetEventCost()) / float64(max(t.GetRequests(), 1))
		for _, o := range t.GetOutcomes() {
			switch o.GetOutcome() {
			case policyv1.Outcome_OUTCOME_CACHED, policyv1.Outcome_OUTCOME_MIRRORED, policyv1.Outcome_OUTCOME_WOULD_CACHE, policyv1.Outcome_OUTCOME_WOULD_MIRROR:
				s.FromMemory += mean * float64(o.GetRequests())
			case policyv1.Outcome_OUTCOME_REFUSED, policyv1.Outcome_OUTCOME_WOULD_REFUSE:
				s.Refused += mean * float64(o.GetRequests())
			}
		}
	}
	all := new(policyv1.LightRequests)
	for _, period := range h.GetPeriods() {
		light := period.GetLight()
		all.Requests, all.Failed, s.WorstP99 = all.Requests+light.GetRequests(), all.Failed+light.GetFailed(), max(s.WorstP99, lightOf(light).P99)
		for i, count := range light.GetLatencies() {
			if i == len(all.Latencies) {
				all.Latencies = append(all.Latencies, 0)
			}
			all.Latencies[i] += count
		}
	}
	s.Light = lightOf(all)
	return s
}

// SparedInWords is empty if nothing was recorded.
func (r *Report) SparedInWords() string {
	if r.Total.Requests == 0 {
		return ""
	}
	s, spared, fared := r.Spared, "Seawall would have spared", "Without it, other"
	if r.history.GetEnforced() {
		spared, fared = "Seawall spared", "Other"
	}
	words := fmt.Sprintf("%s the apiserver none of the %s s that it was asked for.", spared, view.Figure(r.Total.Cost))
	if s.FromMemory+s.Refused > 0 {
		words = fmt.Sprintf("%s the apiserver %s s of the %s s that it was asked for: %s s by answers from memory, and %s s by refusals.",
			spared, view.Figure(s.FromMemory+s.Refused), view.Figure(r.Total.Cost), view.Figure(s.FromMemory), view.Figure(s.Refused))
	}
	if s.Light.Requests > 0 {
		words += fmt.Sprintf(" %s clients' small requests had a p99 under %s at worst, and %d of %d failed.", fared, seconds(s.WorstP99), s.Light.Failed, s.Light.Requests)
	}
	return words
}
