package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"seawall.dev/seawall/internal/policycheck"
	"seawall.dev/seawall/policy"
	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// maxHarmsInError keeps a status small enough for a header.
const maxHarmsInError = 5

var errNeedsForce = errors.New("nothing was changed, because this policy could stop the cluster")

func (a *api) PreviewPolicy(_ context.Context, r *policyv1.PreviewPolicyRequest) (*policyv1.PreviewPolicyResponse, error) {
	candidate, _, err := policy.Join(policy.Source{Text: []byte(r.GetDocument())})
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	current := a.Store.State().Policy
	preview := a.Previewer.Vet(current, candidate)
	preview.Rules, preview.ChangedRules = a.Previewer.RuleImpacts(current, candidate)
	return &policyv1.PreviewPolicyResponse{Preview: preview}, nil
}

func newHarms(preview *policyv1.Preview) []*policyv1.Harm {
	return slices.DeleteFunc(slices.Clone(preview.GetHarms()), (*policyv1.Harm).GetExisting)
}

func refusalOf(harms []*policyv1.Harm) error {
	var lines strings.Builder
	for _, harm := range harms[:min(len(harms), maxHarmsInError)] {
		fmt.Fprintf(&lines, "  %s\n", harm.GetMessage())
	}
	if len(harms) > maxHarmsInError {
		fmt.Fprintf(&lines, "  and %d more, which a dry run lists\n", len(harms)-maxHarmsInError)
	}
	return fmt.Errorf("%w:\n%s%s", errNeedsForce, &lines, policycheck.Remedy(harms))
}
