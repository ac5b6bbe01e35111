package service

import (
	"context"
	"testing"
	"time"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// A slowPreviewer calls itself while it works out impacts.
type slowPreviewer func()

func (slowPreviewer) Vet(_, _ *policy.Policy) *policyv1.Preview { return new(policyv1.Preview) }

func (meanwhile slowPreviewer) RuleImpacts(_, _ *policy.Policy) ([]*policyv1.RuleImpact, uint32) {
	meanwhile()
	return nil, 1
}

func TestADryRunsPreviewHoldsUpNoRollback(t *testing.T) {
	s, err := store.Open(store.Config{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	ctx := context.WithValue(t.Context(), principalKey{}, principal{administrator: "operator"})
	a := &api{Config: Config{Store: s}}
	a.Previewer = slowPreviewer(func() {
		answered := make(chan struct{})
		go func() {
			defer close(answered)
			_, _ = a.RollbackPolicy(ctx, new(policyv1.RollbackPolicyRequest))
		}()
		select {
		case <-answered:
		case <-time.After(5 * time.Second):
			t.Error("the rollback waits for the preview")
		}
	})
	const document = "{apiVersion: seawall.dev/v1alpha1, kind: Policy, rules: [{name: r, match: {}, deny: {}}]}"
	response, err := a.ApplyPolicy(ctx, &policyv1.ApplyPolicyRequest{Document: document, DryRun: true})
	if err != nil || response.GetPreview().GetChangedRules() != 1 {
		t.Errorf("got %v, %v", response, err)
	}
}
