package service

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const defaultSince = 24 * time.Hour

func (a *api) GetHistory(ctx context.Context, r *policyv1.GetHistoryRequest) (*policyv1.GetHistoryResponse, error) {
	history, err := a.history(ctx, r.GetSince())
	return &policyv1.GetHistoryResponse{History: history}, err
}

func (a *api) history(ctx context.Context, span *durationpb.Duration) (*policyv1.History, error) {
	length := cmp.Or(span, durationpb.New(defaultSince)).AsDuration()
	if length <= 0 {
		return nil, status.Errorf(codes.InvalidArgument, "since is %v, but must be above zero", length)
	}
	since := time.Now().Add(-length)
	history, err := a.History(ctx, since)
	if err != nil {
		return nil, status.FromContextError(err).Err()
	}
	changes, err := a.Store.Changes()
	if err != nil {
		return nil, statusOf(err)
	}
	for _, change := range changes {
		history.Events = append(history.Events, &policyv1.WatchEventsResponse{
			Time: timestamppb.New(change.Time), Event: &policyv1.WatchEventsResponse_Change{Change: changeMessage(change)},
		})
	}
	history.Events = slices.DeleteFunc(history.Events, func(e *policyv1.WatchEventsResponse) bool { return e.GetTime().AsTime().Before(since) })
	slices.SortStableFunc(history.Events, func(a, b *policyv1.WatchEventsResponse) int {
		return a.GetTime().AsTime().Compare(b.GetTime().AsTime())
	})
	return history, nil
}

// averageOver replaces the usage and the storms of the moment with those of a history.
func averageOver(top *policyv1.TopResponse, history *policyv1.History, rows int) {
	span := max(history.GetUntil().AsTime().Sub(history.GetFrom().AsTime()), time.Second)
	top.Usage, top.Total, top.Storms, top.Span, top.Gaps = nil, new(policyv1.Usage), nil, durationpb.New(span), history.GetGaps()
	for _, s := range history.GetStorms() {
		top.Storms = append(top.Storms, &policyv1.Storm{Workload: s.Workload, Shape: s.Shape, Clients: s.Clients, Cost: s.GetTally().GetCost() / span.Seconds()})
	}
	for i, totals := range history.GetTotals() {
		if addRates(top.Total, totals.GetTally(), span); i < rows {
			row := &policyv1.Usage{Workload: totals.Workload, Level: totals.Level, Shape: totals.Shape, Clients: totals.Clients}
			row.Storm = slices.ContainsFunc(top.Storms, func(s *policyv1.Storm) bool { return s.Workload == row.Workload && s.Shape == row.Shape })
			addRates(row, totals.GetTally(), span)
			top.Usage = append(top.Usage, row)
		}
	}
}

func addRates(usage *policyv1.Usage, tally *policyv1.Tally, span time.Duration) {
	seconds := span.Seconds()
	usage.Cost += tally.GetCost() / seconds
	usage.RequestsPerSecond += float64(tally.GetRequests()) / seconds
	usage.BytesPerSecond += float64(tally.GetBytes()) / seconds
	usage.WrittenBytesPerSecond += float64(tally.GetWrittenBytes()) / seconds
	usage.UpstreamErrorsPerSecond += float64(tally.GetUpstreamErrors()) / seconds
	for _, o := range tally.GetOutcomes() {
		switch rate := float64(o.Requests) / seconds; o.Outcome {
		case policyv1.Outcome_OUTCOME_REFUSED:
			usage.RefusalsPerSecond += rate
		case policyv1.Outcome_OUTCOME_WOULD_DELAY:
			usage.WouldDelayPerSecond += rate
		case policyv1.Outcome_OUTCOME_WOULD_REFUSE:
			usage.WouldRefusePerSecond += rate
		}
	}
}
