// Package report draws conclusions from a history: whom seawall hindered or would have, which storms
// there were, and what to do about the costliest workloads.
package report

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"seawall.dev/seawall/cmd/seawall/internal/rulename"
	"seawall.dev/seawall/cmd/seawall/internal/view"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const costliestShown = 10

// A Report is the same in every format. Costs and waits are in seconds.
type Report struct {
	// Source is "audit log", "observed", "enforced" or "observed and enforced".
	Source   string    `json:"source"`
	From     time.Time `json:"from,omitzero"`
	Until    time.Time `json:"until,omitzero"`
	Replicas uint32    `json:"replicas"`
	// Troubles say when the apiserver was failing, and who grew etcd.
	Troubles []string `json:"troubles"`
	Spared   Spared   `json:"spared"`
	Verdict  string   `json:"verdict"`
	// Projection is nil unless one was asked for, or a client's cost grows with the square of the cluster.
	Projection *Projection `json:"projection,omitempty"`
	// BlindSpots say why it cannot show that enforcing is safe.
	BlindSpots []string `json:"blindSpots"`
	// Notes say what is estimated, and what is missing.
	Notes    []string    `json:"notes"`
	Total    Tally       `json:"total"`
	Hindered []Hindrance `json:"hindered"`
	// ObservedRules has what rules with "observe: true" would have refused. No verdict counts it.
	ObservedRules []Hindrance `json:"observedRules"`
	Storms        []Storm     `json:"storms"`
	Timeline      []Moment    `json:"timeline"`
	Costliest     []Use       `json:"costliest"`

	history *policyv1.History
}

// A Tally sums up requests.
type Tally struct {
	Requests uint64  `json:"requests"`
	Bytes    uint64  `json:"bytes"`
	Cost     float64 `json:"cost"`
	Queued   float64 `json:"queued"`
	// WrittenBytes are what the apiserver stored, and UpstreamErrors its answers of 5xx.
	WrittenBytes   uint64 `json:"writtenBytes"`
	UpstreamErrors uint64 `json:"upstreamErrors"`
	// Outcomes counts the requests by how they ended.
	Outcomes map[string]uint64 `json:"outcomes"`
}

// A Hindrance is how one workload's requests of one shape were held back for one reason.
type Hindrance struct {
	Workload string `json:"workload"`
	Shape    string `json:"shape"`
	// Storm says that it happened within the workload's own storms.
	Storm bool `json:"storm"`
	// Regardless says that seawall refuses such a request whether or not it enforces.
	Regardless bool   `json:"regardless"`
	Outcome    string `json:"outcome"`
	Reason     string `json:"reason"`
	Rule       string `json:"rule,omitempty"`
	Requests   uint64 `json:"requests"`
	// Of is how many requests of that shape the workload made in all.
	Of          uint64    `json:"of"`
	MeanWait    float64   `json:"meanWait"`
	LongestWait float64   `json:"longestWait"`
	First       time.Time `json:"first"`
	Last        time.Time `json:"last"`

	storms []*policyv1.PastStorm
}

// A Storm is one from start to end.
type Storm struct {
	Workload string    `json:"workload"`
	Shape    string    `json:"shape"`
	Start    time.Time `json:"start"`
	Named    time.Time `json:"named"`
	End      time.Time `json:"end"`
	Ongoing  bool      `json:"ongoing"`
	// PeakCost is per second.
	PeakCost   float64  `json:"peakCost"`
	Clients    uint32   `json:"clients"`
	Total      Tally    `json:"total"`
	UserAgents []string `json:"userAgents"`
	Pods       []string `json:"pods"`
	Nodes      []string `json:"nodes"`
	Light      Light    `json:"lightRequests"`
	Owner      *Owner   `json:"owner,omitempty"`

	owner *policyv1.Owner
}

// An Owner is the controller of a storm's pods, or else one such pod.
type Owner struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Images are those of its pods that storm, and OtherImages those that only its other pods have.
	Images      []string `json:"images"`
	OtherImages []string `json:"otherImages,omitempty"`
	// Since is when the first of the pods that storm was created.
	Since time.Time `json:"since"`
}

// Light has the latency and failures of other clients' light requests.
type Light struct {
	Requests uint64 `json:"requests"`
	Failed   uint64 `json:"failed"`
	// Half of them, and 99 in 100, took less than these.
	P50 float64 `json:"p50Under"`
	P99 float64 `json:"p99Under"`
}

// A Moment is one event.
type Moment struct {
	Time   time.Time `json:"time"`
	Kind   string    `json:"kind"`
	Detail string    `json:"detail"`
}

// A Use is what one workload asked of one shape.
type Use struct {
	Workload string `json:"workload"`
	Level    string `json:"level"`
	Shape    string `json:"shape"`
	Storm    bool   `json:"storm"`
	Clients  uint32 `json:"clients"`
	Total    Tally  `json:"total"`
	// Share is its part of all cost, and PeakCost its cost a second in its costliest minute.
	Share    float64 `json:"share"`
	PeakCost float64 `json:"peakCost"`
	Remedy   string  `json:"remedy,omitempty"`
	// Rule is an entry for a policy's rules, in YAML.
	Rule string `json:"rule,omitempty"`
}

// Of returns the report on a history.
func Of(h *policyv1.History) *Report {
	r := &Report{
		Source: sourceOf(h), From: timeOf(h.GetFrom()), Until: timeOf(h.GetUntil()), Replicas: h.GetReplicas(), Notes: notesOf(h), Total: tallyOf(nil),
		BlindSpots: blindSpotsOf(h), Hindered: []Hindrance{}, ObservedRules: []Hindrance{},
		Storms: []Storm{}, Timeline: []Moment{}, Costliest: []Use{}, Troubles: troublesOf(h), Spared: sparedOf(h), history: h,
	}
	for _, row := range h.GetTotals() {
		r.Total.add(row.GetTally())
		r.Hindered = append(r.Hindered, hindrancesOf(h, row, row.GetTally().GetOutcomes())...)
		r.ObservedRules = append(r.ObservedRules, hindrancesOf(h, row, row.GetTally().GetObservedRules())...)
	}
	// Rows outside any storm come first, since those need the operator's attention.
	rank := map[bool]int{true: 1}
	slices.SortStableFunc(r.Hindered, func(a, b Hindrance) int {
		return cmp.Or(rank[a.Storm]-rank[b.Storm], cmp.Compare(b.Requests, a.Requests))
	})
	for _, s := range h.GetStorms() {
		r.Storms = append(r.Storms, stormOf(s))
	}
	for _, event := range h.GetEvents() {
		kind, detail := view.DescribeEvent(event)
		r.Timeline = append(r.Timeline, Moment{timeOf(event.GetTime()), kind, detail})
	}
	rules := rulename.Taken{}
	for _, row := range h.GetTotals()[:min(len(h.GetTotals()), costliestShown)] {
		use := Use{
			Workload: row.GetWorkload(), Level: row.GetLevel(), Shape: row.GetShape(), Storm: len(stormsOf(h, row)) > 0, Clients: row.GetClients(),
			Total: tallyOf(row.GetTally()), PeakCost: row.GetCostliestMinute() / min(max(r.Until.Sub(r.From), time.Second), time.Minute).Seconds(),
		}
		if r.Total.Cost > 0 {
			use.Share = use.Total.Cost / r.Total.Cost
		}
		if use.Storm || use.PeakCost >= notableCost {
			use.Remedy, use.Rule = remedyFor(row, row.GetClients() >= manyClients), ruleFor(row, use.PeakCost, rules)
		}
		r.Costliest = append(r.Costliest, use)
	}
	r.Verdict = r.verdict()
	return r
}

func sourceOf(h *policyv1.History) string {
	switch {
	case h.GetReplayed():
		return "audit log"
	case h.GetObserved() && h.GetEnforced():
		return "observed and enforced"
	case h.GetObserved():
		return "observed"
	}
	return "enforced"
}

func notesOf(h *policyv1.History) []string {
	notes := []string{}
	if h.GetReplayed() {
		notes = append(notes, "Every cost is an estimate, since an audit log has no sizes. A LIST is priced by how long its like took, "+
			"any other request as if its object were small, and a watch's events not at all.")
	}
	if h.GetObserved() {
		notes = append(notes, "Waits that would have been are a forecast. Clients that really wait ask less often, so fewer are refused.")
	}
	return append(notes, h.GetGaps()...)
}

func timeOf(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}

func outcomeName(outcome policyv1.Outcome) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(outcome.String(), "OUTCOME_")), "_", "-")
}

func tallyOf(given *policyv1.Tally) Tally {
	t := Tally{Outcomes: map[string]uint64{}}
	t.add(given)
	return t
}

func (t *Tally) add(more *policyv1.Tally) {
	t.Requests, t.Bytes, t.Cost, t.Queued = t.Requests+more.GetRequests(), t.Bytes+more.GetBytes(), t.Cost+more.GetCost(), t.Queued+more.GetQueued()
	t.WrittenBytes, t.UpstreamErrors = t.WrittenBytes+more.GetWrittenBytes(), t.UpstreamErrors+more.GetUpstreamErrors()
	for _, o := range more.GetOutcomes() {
		t.Outcomes[outcomeName(o.GetOutcome())] += o.GetRequests()
	}
}

func stormOf(s *policyv1.PastStorm) Storm {
	var owner *Owner
	if o := s.GetOwner(); o != nil {
		owner = &Owner{o.GetKind(), o.GetNamespace(), o.GetName(), o.GetImages(), o.GetOtherImages(), timeOf(o.GetSince())}
	}
	return Storm{
		Owner: owner, owner: s.GetOwner(),
		Workload: s.GetWorkload(), Shape: s.GetShape(), Start: timeOf(s.GetStart()), Named: timeOf(s.GetNamed()), End: timeOf(s.GetEnd()), Ongoing: s.GetOngoing(),
		PeakCost: s.GetPeakCost(), Clients: s.GetClients(), Total: tallyOf(s.GetTally()), Light: lightOf(s.GetLight()),
		UserAgents: append([]string{}, s.GetUserAgents()...), Pods: append([]string{}, s.GetPods()...), Nodes: append([]string{}, s.GetNodes()...),
	}
}

func lightOf(light *policyv1.LightRequests) Light {
	under := func(part float64) float64 {
		var seen uint64
		bound := time.Millisecond.Seconds()
		for _, count := range light.GetLatencies() {
			if seen += count; float64(seen) >= part*float64(light.GetRequests()) {
				return bound
			}
			bound *= 2
		}
		return 0
	}
	return Light{Requests: light.GetRequests(), Failed: light.GetFailed(), P50: under(0.5), P99: under(0.99)}
}
