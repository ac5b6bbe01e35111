package service

import (
	"context"

	"seawall.dev/seawall/policy"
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
	options := store.ApplyOptions{DryRun: r.GetDryRun(), Expected: r.ExpectedRevision}
	if r.GetConfirmWithin() != nil {
		options.ConfirmWithin = new(r.GetConfirmWithin().AsDuration())
	}
	response := new(policyv1.ApplyPolicyResponse)
	var before, after *policy.Policy
	options.Check = func(current, next *policy.Policy) error {
		before, after, response.Preview = current, next, a.Previewer.Vet(current, next)
		harms := newHarms(response.GetPreview())
		response.NeedsForce = len(harms) > 0
		if response.GetNeedsForce() && !r.GetForce() && !r.GetDryRun() {
			return refusalOf(harms)
		}
		return nil
	}
	revision, changed, err := a.Store.Apply(ctx, r.GetDocument(), authorOf(ctx, r.GetReason()), options)
	if err == nil && r.GetDryRun() { // outside Check, whose lock a rollback would wait for
		response.Preview.Rules, response.Preview.ChangedRules = a.Previewer.RuleImpacts(before, after)
	}
	response.Revision, response.Changed = revisionMessage(revision), changed
	return response, statusOf(err)
}

func (a *api) ConfirmPolicy(ctx context.Context, r *policyv1.ConfirmPolicyRequest) (*policyv1.ConfirmPolicyResponse, error) {
	revision, err := a.Store.Confirm(ctx, r.Revision, authorOf(ctx, r.GetReason()))
	return &policyv1.ConfirmPolicyResponse{Revision: revisionMessage(revision)}, statusOf(err)
}

// RollbackPolicy reports harm but never refuses for it, because operators roll back during incidents.
func (a *api) RollbackPolicy(ctx context.Context, r *policyv1.RollbackPolicyRequest) (*policyv1.RollbackPolicyResponse, error) {
	before := a.Store.State().Policy
	revision, changed, err := a.Store.Rollback(ctx, r.Revision, authorOf(ctx, r.GetReason()),
		store.ApplyOptions{DryRun: r.GetDryRun(), Expected: r.ExpectedRevision})
	response := &policyv1.RollbackPolicyResponse{Revision: revisionMessage(revision), Changed: changed}
	if err != nil || !changed {
		return response, statusOf(err)
	}
	response.Restored = revision.Restores()
	restored, err := policy.Decode([]byte(revision.Document))
	if err == nil {
		response.Harms = newHarms(a.Previewer.Vet(before, restored))
	}
	return response, statusOf(err)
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
