package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	// A summary gathers so many rows, and trims them when it is done.
	gatheredRows, rowsOfASummary, rowsOfAMinute = 20_000, 1000, 500
	maxPeriods, maxStorms, maxEvents            = 240, 200, 1000
	shapeTextOfAWorkload                        = 4 << 10

	restWorkload, restShape = "(other workloads)", "(other shapes)"
)

type rowKey struct{ workload, shape string }

// A Summary adds histories up, within bounds that do not depend on how many there are. It
// changes none of them.
type Summary struct {
	sum     *policyv1.History
	rows    map[rowKey]*policyv1.Totals
	periods map[int64]*policyv1.Period
	step    time.Duration
}

// NewSummary returns an empty one.
func NewSummary() *Summary {
	return &Summary{sum: &policyv1.History{Replicas: 1}, rows: map[rowKey]*policyv1.Totals{}, periods: map[int64]*policyv1.Period{}, step: time.Minute}
}

// AddLater adds what the same replica recorded next.
func (s *Summary) AddLater(h *policyv1.History) {
	s.add(h, func(sum, row *policyv1.Totals) {
		sum.Clients, sum.CostliestMinute = max(sum.Clients, row.Clients), max(sum.CostliestMinute, row.CostliestMinute)
	})
	for _, storm := range h.GetStorms() {
		// Each record has all of a storm so far.
		s.sum.Storms = slices.DeleteFunc(s.sum.Storms, func(old *policyv1.PastStorm) bool { return alike(old, storm) && proto.Equal(old.Named, storm.Named) })
		s.addStorm(storm)
	}
	if s.sum.Events = append(s.sum.Events, h.GetEvents()...); len(s.sum.Events) > maxEvents {
		s.sum.Events = slices.Delete(s.sum.Events, 0, len(s.sum.Events)-maxEvents)
		s.AddGap("Only the last 1,000 events of upstreams and blocks are shown.")
	}
}

// AddReplica adds another's summary of the same time.
func (s *Summary) AddReplica(h *policyv1.History) {
	s.sum.Replicas++
	s.add(h, func(sum, row *policyv1.Totals) {
		sum.Clients, sum.CostliestMinute = sum.Clients+row.Clients, sum.CostliestMinute+row.CostliestMinute
	})
	for _, storm := range h.GetStorms() {
		i := slices.IndexFunc(s.sum.Storms, func(own *policyv1.PastStorm) bool {
			return alike(own, storm) && between(own.Start, storm.End) >= 0 && between(storm.Start, own.End) >= 0
		})
		if i < 0 {
			s.addStorm(storm)
		} else {
			joinStorms(s.sum.Storms[i], storm)
		}
	}
}

// AddGap notes what is left out.
func (s *Summary) AddGap(gap string) {
	if !slices.Contains(s.sum.Gaps, gap) {
		s.sum.Gaps = append(s.sum.Gaps, gap)
	}
}

func (s *Summary) add(h *policyv1.History, addPeaks func(sum, row *policyv1.Totals)) {
	sum := s.sum
	sum.From, sum.Until = earlier(sum.From, h.GetFrom()), later(sum.Until, h.GetUntil())
	sum.Observed, sum.Enforced = sum.Observed || h.GetObserved(), sum.Enforced || h.GetEnforced()
	sum.Nodes = max(sum.Nodes, h.GetNodes())
	for _, gap := range h.GetGaps() {
		s.AddGap(gap)
	}
	for _, row := range h.GetTotals() {
		into := s.rowFor(row)
		addTotals(into, row)
		addPeaks(into, row)
	}
	s.widen(h.GetStep().AsDuration())
	for _, period := range h.GetPeriods() {
		s.addPeriod(period)
	}
}

func (s *Summary) rowFor(row *policyv1.Totals) *policyv1.Totals {
	k := rowKey{row.Workload, row.Shape}
	if s.rows[k] == nil && len(s.rows) >= gatheredRows {
		s.trim(gatheredRows / 2)
	}
	if s.rows[k] == nil {
		s.rows[k] = &policyv1.Totals{Workload: row.Workload, Level: row.Level, Shape: row.Shape, Parts: row.Parts, Tally: new(policyv1.Tally)}
	}
	return s.rows[k]
}

func byCost(a, b *policyv1.Totals) int {
	return cmp.Or(cmp.Compare(b.Tally.Cost, a.Tally.Cost), cmp.Compare(a.Workload, b.Workload), cmp.Compare(a.Shape, b.Shape))
}

// trim keeps the costliest half of so many rows, then those that were hindered, and then the
// next costliest. One more row gets the rest.
func (s *Summary) trim(keep int) {
	rest := rowKey{restWorkload, restShape}
	sum := cmp.Or(s.rows[rest], &policyv1.Totals{Workload: restWorkload, Shape: restShape, Tally: new(policyv1.Tally)})
	delete(s.rows, rest)
	if rows := slices.SortedFunc(maps.Values(s.rows), byCost); len(rows) > keep {
		rank := map[bool]int{false: 1}
		slices.SortStableFunc(rows[keep/2:], func(a, b *policyv1.Totals) int { return rank[hindered(a.Tally)] - rank[hindered(b.Tally)] })
		for _, row := range rows[keep:] {
			addTally(sum.Tally, row.Tally, true)
			delete(s.rows, rowKey{row.Workload, row.Shape})
		}
	}
	if sum.Tally.Requests > 0 || sum.Tally.Cost > 0 || sum.Tally.Bytes > 0 {
		s.rows[rest] = sum
	}
}

// foldShapes sums up a workload's cheaper shapes once their text passes a bound, so that one
// that invents shapes cannot fill the disk.
func (s *Summary) foldShapes() {
	text := map[string]int{}
	for _, row := range slices.SortedFunc(maps.Values(s.rows), byCost) {
		if text[row.Workload] += len(row.Shape); text[row.Workload] > shapeTextOfAWorkload && row.Shape != restShape {
			delete(s.rows, rowKey{row.Workload, row.Shape})
			addTally(s.rowFor(&policyv1.Totals{Workload: row.Workload, Level: row.Level, Shape: restShape}).Tally, row.Tally, true)
		}
	}
}

func (s *Summary) addPeriod(more *policyv1.Period) {
	start := more.GetStart().AsTime().Truncate(s.step)
	sum := s.periods[start.Unix()]
	if sum == nil {
		sum = &policyv1.Period{Start: timestamppb.New(start), Tally: new(policyv1.Tally), Light: new(policyv1.LightRequests)}
		s.periods[start.Unix()] = sum
	}
	addTally(sum.Tally, more.GetTally(), false)
	addLight(sum.Light, more.GetLight())
	if len(s.periods) > maxPeriods {
		s.widen(2 * s.step)
	}
}

// widen takes a minute times a power of two, so that each period falls within a new one.
func (s *Summary) widen(step time.Duration) {
	if step <= s.step {
		return
	}
	narrow := s.periods
	s.periods, s.step = map[int64]*policyv1.Period{}, step
	for _, period := range narrow {
		s.addPeriod(period)
	}
}

func (s *Summary) addStorm(storm *policyv1.PastStorm) {
	own := proto.CloneOf(storm)
	own.Tally, own.Light = cmp.Or(own.Tally, new(policyv1.Tally)), cmp.Or(own.Light, new(policyv1.LightRequests))
	if s.sum.Storms = append(s.sum.Storms, own); len(s.sum.Storms) > maxStorms {
		least := slices.MinFunc(s.sum.Storms, func(a, b *policyv1.PastStorm) int { return cmp.Compare(a.Tally.Cost, b.Tally.Cost) })
		s.sum.Storms = slices.DeleteFunc(s.sum.Storms, func(other *policyv1.PastStorm) bool { return other == least })
		s.AddGap("Only the 200 costliest storms are shown.")
	}
}

// Result returns the sum, whose events include those of its storms. The summary may not be used again.
func (s *Summary) Result() *policyv1.History {
	sum := s.result(rowsOfASummary)
	for _, past := range sum.Storms {
		peak := &policyv1.Storm{Workload: past.Workload, Shape: past.Shape, Clients: past.Clients, Cost: past.PeakCost, Owner: past.Owner}
		sum.Events = append(sum.Events, &policyv1.WatchEventsResponse{Time: past.Named, Event: &policyv1.WatchEventsResponse_StormStarted{StormStarted: peak}})
		if !past.Ongoing {
			sum.Events = append(sum.Events, &policyv1.WatchEventsResponse{Time: later(past.End, past.Named), Event: &policyv1.WatchEventsResponse_StormEnded{StormEnded: peak}})
		}
	}
	slices.SortStableFunc(sum.Events, func(a, b *policyv1.WatchEventsResponse) int {
		return a.GetTime().AsTime().Compare(b.GetTime().AsTime())
	})
	return sum
}

func (s *Summary) result(rows int) *policyv1.History {
	s.trim(rows)
	s.sum.Totals, s.sum.Step = slices.SortedFunc(maps.Values(s.rows), byCost), durationpb.New(s.step)
	for _, start := range slices.Sorted(maps.Keys(s.periods)) {
		s.sum.Periods = append(s.sum.Periods, s.periods[start])
	}
	slices.SortStableFunc(s.sum.Storms, func(a, b *policyv1.PastStorm) int { return a.Start.AsTime().Compare(b.Start.AsTime()) })
	return s.sum
}
