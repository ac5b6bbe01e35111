package history

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

// maxOutcomes bounds those of one tally that name a rule.
const maxOutcomes = 64

func totalsMessage(t usage.Totals, now *timestamppb.Timestamp) *policyv1.Totals {
	tally := &policyv1.Tally{
		Bytes: uint64(t.Bytes), Cost: t.Cost.Seconds(), Queued: t.Queued.Seconds(), WrittenBytes: uint64(t.Written), UpstreamErrors: uint64(t.Errors),
		Outcomes: countMessages(t.Counts, now), ObservedRules: countMessages(t.ObservedRules, now),
	}
	for _, count := range tally.Outcomes {
		tally.Requests += count.Requests
	}
	shape := t.Shape
	parts := &policyv1.ShapeParts{Verb: exchange.Text(shape.Verb), ApiGroup: exchange.Text(shape.Group), Resource: exchange.Text(shape.Resource), HasSelector: shape.Selectors != ""}
	if shape.Subresource != "" {
		parts.Resource += "/" + exchange.Text(shape.Subresource)
	}
	if shape.Verb == "list" || shape.Verb == "watch" {
		parts.Scope = shape.Scope.String()
	}
	row := &policyv1.Totals{
		Workload: exchange.Text(t.Workload), Level: t.Level.String(), Shape: shape.String(), Parts: parts, Tally: tally, Clients: uint32(t.Clients),
		First: now, Last: now, DaemonSetPods: t.DaemonSetPods, DeploymentPods: t.DeploymentPods, EventCost: t.EventCost.Seconds(),
	}
	if t.Repeats != (usage.Repeats{}) {
		row.Repeats = &policyv1.Repeats{Count: uint64(t.Repeats.Count), Cost: t.Repeats.Cost.Seconds(), Gaps: t.Repeats.Gaps.Seconds()}
	}
	return row
}

// addTotals adds all but the peaks, which depend on whether more is of the same time.
func addTotals(sum, more *policyv1.Totals) {
	addTally(sum.Tally, more.GetTally(), true)
	sum.First, sum.Last, sum.EventCost = earlier(sum.First, more.First), later(sum.Last, more.Last), sum.EventCost+more.EventCost
	sum.DaemonSetPods, sum.DeploymentPods = sum.DaemonSetPods || more.DaemonSetPods, sum.DeploymentPods || more.DeploymentPods
	if had := sum.Repeats; more.Repeats != nil {
		sum.Repeats = &policyv1.Repeats{Count: had.GetCount() + more.Repeats.Count, Cost: had.GetCost() + more.Repeats.Cost, Gaps: had.GetGaps() + more.Repeats.Gaps}
	}
}

// OwnerMessage takes nil for an owner that is not known.
func OwnerMessage(o *storm.Owner) *policyv1.Owner {
	if o == nil {
		return nil
	}
	return &policyv1.Owner{Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, Images: o.Images, OtherImages: o.OtherImages, Since: timestamppb.New(o.Since)}
}

func countMessages(counts []usage.Count, now *timestamppb.Timestamp) (messages []*policyv1.OutcomeCount) {
	for _, c := range counts {
		count := &policyv1.OutcomeCount{Outcome: policyv1.Outcome(c.Ending + 1), Reason: string(c.Reason), Rule: c.Rule, Requests: uint64(c.Requests)}
		if c.Reason != "" {
			count.TotalWait, count.LongestWait, count.First, count.Last = c.TotalWait.Seconds(), c.LongestWait.Seconds(), now, now
		}
		messages = append(messages, count)
	}
	return messages
}

func lightMessage(light usage.Light) *policyv1.LightRequests {
	message := &policyv1.LightRequests{Failed: light.Failed}
	for i, count := range light.Latencies {
		if count > 0 {
			message.Requests, message.Latencies = message.Requests+count, light.Latencies[:i+1]
		}
	}
	return message
}

// addTally leaves more as it is, and shares nothing with it that is ever changed.
func addTally(sum, more *policyv1.Tally, withReasons bool) {
	sum.Requests += more.GetRequests()
	sum.Bytes += more.GetBytes()
	sum.WrittenBytes += more.GetWrittenBytes()
	sum.UpstreamErrors += more.GetUpstreamErrors()
	sum.Cost += more.GetCost()
	sum.Queued += more.GetQueued()
	sum.Outcomes = addCounts(sum.Outcomes, more.GetOutcomes(), withReasons)
	if withReasons {
		sum.ObservedRules = addCounts(sum.ObservedRules, more.GetObservedRules(), true)
	}
}

func addCounts(sum, more []*policyv1.OutcomeCount, withReasons bool) []*policyv1.OutcomeCount {
	for _, o := range more {
		var reason, rule string
		if withReasons {
			reason, rule = o.Reason, o.Rule
		}
		same := func(c *policyv1.OutcomeCount) bool {
			return c.Outcome == o.Outcome && c.Reason == reason && c.Rule == rule
		}
		if len(sum) >= maxOutcomes && !slices.ContainsFunc(sum, same) {
			rule = ""
		}
		i := slices.IndexFunc(sum, same)
		if i < 0 {
			i, sum = len(sum), append(sum, &policyv1.OutcomeCount{Outcome: o.Outcome, Reason: reason, Rule: rule})
		}
		c := sum[i]
		if c.Requests += o.Requests; reason != "" {
			c.TotalWait, c.LongestWait = c.TotalWait+o.TotalWait, max(c.LongestWait, o.LongestWait)
			c.First, c.Last = earlier(c.First, o.First), later(c.Last, o.Last)
		}
	}
	return sum
}

func addLight(sum, more *policyv1.LightRequests) {
	sum.Requests += more.GetRequests()
	sum.Failed += more.GetFailed()
	for i, count := range more.GetLatencies() {
		if i == len(sum.Latencies) {
			sum.Latencies = append(sum.Latencies, 0)
		}
		sum.Latencies[i] += count
	}
}

func hindered(tally *policyv1.Tally) bool {
	return len(tally.GetObservedRules()) > 0 || slices.ContainsFunc(tally.GetOutcomes(), func(o *policyv1.OutcomeCount) bool { return o.Reason != "" })
}

// earlier and later take nil for no time at all.
func earlier(a, b *timestamppb.Timestamp) *timestamppb.Timestamp {
	if a == nil || b != nil && b.AsTime().Before(a.AsTime()) {
		return b
	}
	return a
}

func later(a, b *timestamppb.Timestamp) *timestamppb.Timestamp {
	if a == nil || b != nil && b.AsTime().After(a.AsTime()) {
		return b
	}
	return a
}

func between(from, until *timestamppb.Timestamp) time.Duration {
	return until.AsTime().Sub(from.AsTime())
}
