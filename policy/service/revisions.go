package service

import (
	"context"

	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

func (a *api) GetPolicy(_ context.Context, r *policyv1.GetPolicyRequest) (*policyv1.GetPolicyResponse, error) {
	revision := a.Store.State().Revision
	var err error
	if r.Revision != nil {
		revision, err = a.Store.Revision(r.GetRevision())
	}
	return &policyv1.GetPolicyResponse{Revision: revisionMessage(revision)}, statusOf(err)
}

func (a *api) ApplyPolicy(ctx context.Context, r *policyv1.ApplyPolicyRequest) (*policyv1.ApplyPolicyResponse, error) {
	revision, changed, err := a.Store.Apply(ctx, r.GetDocument(), authorOf(ctx, r.GetReason()),
		store.ApplyOptions{DryRun: r.GetDryRun(), Expected: r.ExpectedRevision})
	return &policyv1.ApplyPolicyResponse{Revision: revisionMessage(revision), Changed: changed}, statusOf(err)
}

func (a *api) RollbackPolicy(ctx context.Context, r *policyv1.RollbackPolicyRequest) (*policyv1.RollbackPolicyResponse, error) {
	revision, changed, err := a.Store.Rollback(ctx, r.Revision, authorOf(ctx, r.GetReason()),
		store.ApplyOptions{DryRun: r.GetDryRun(), Expected: r.ExpectedRevision})
	return &policyv1.RollbackPolicyResponse{Revision: revisionMessage(revision), Changed: changed}, statusOf(err)
}

func (a *api) ListRevisions(context.Context, *policyv1.ListRevisionsRequest) (*policyv1.ListRevisionsResponse, error) {
	revisions, err := a.Store.Revisions()
	for i := range revisions {
		revisions[i].Document = ""
	}
	return &policyv1.ListRevisionsResponse{Revisions: messages(revisions, revisionMessage)}, statusOf(err)
}

func (a *api) ListChanges(context.Context, *policyv1.ListChangesRequest) (*policyv1.ListChangesResponse, error) {
	changes, err := a.Store.Changes()
	return &policyv1.ListChangesResponse{Changes: messages(changes, changeMessage)}, statusOf(err)
}
