package service

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	defaultTopRows = 50
	maxTopRows     = 1000
)

func (a *api) Top(ctx context.Context, r *policyv1.TopRequest) (*policyv1.TopResponse, error) {
	rows := int(min(cmp.Or(r.GetLimit(), defaultTopRows), maxTopRows))
	top := a.Proxy.Top(rows)
	if r.GetSince() != nil {
		history, err := a.history(ctx, r.GetSince())
		if err != nil {
			return nil, err
		}
		averageOver(top, history, rows)
	}
	state := a.Store.State()
	top.Fleet, top.Unconfirmed = a.Proxy.Replicas(), unconfirmedMessage(state)
	top.Revision, top.Lockdown, top.Blocks = state.Revision.Number, lockdownMessage(state), messages(a.Store.Blocks(), blockMessage)
	if state.Mode.Observing != nil {
		top.ModeChange = changeMessage(state.Mode.Change)
	}
	return top, nil
}

func (a *api) Explain(ctx context.Context, r *policyv1.ExplainRequest) (*policyv1.ExplainResponse, error) {
	workload := principalOf(ctx).workload
	if workload != nil {
		if r.GetUser() != "" || len(r.GetGroups()) > 0 || r.GetSource() != "" {
			return nil, status.Error(codes.PermissionDenied, "a bearer token can only explain its own requests; name no user, group or source")
		}
		if r.GetCandidate() != "" {
			return nil, status.Error(codes.PermissionDenied, "only an administrator can try another policy")
		}
		if source := sourceOf(ctx); source.IsValid() {
			r.Source = source.Addr().String()
		}
	}
	return a.Proxy.Explain(ctx, r, workload)
}

func (a *api) FlushCache(ctx context.Context, r *policyv1.FlushCacheRequest) (*policyv1.FlushCacheResponse, error) {
	if err := a.Store.Record(authorOf(ctx, r.GetReason()), "flush cache"); err != nil {
		return nil, statusOf(err)
	}
	a.Proxy.FlushCache()
	return new(policyv1.FlushCacheResponse), nil
}
