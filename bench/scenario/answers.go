package scenario

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"seawall.dev/seawall/bench/load"
)

// answers are the replies to one kubelet's reviews of one visitor.
type answers struct {
	token  *authenticationv1.TokenReview
	access *authorizationv1.SubjectAccessReview // nil if the token was rejected
}

func review(ctx context.Context, kubelet *load.Client, node string, v visitor) (a answers, err error) {
	if a.token, err = kubelet.ReviewToken(ctx, v.token); err != nil || !a.token.Status.Authenticated {
		return a, err
	}
	a.access, err = kubelet.ReviewNodeAccess(ctx, a.token.Status.User, node, v.subresource)
	return a, err
}

func (a answers) verdict() verdict {
	switch {
	case a.access == nil:
		return rejected
	case a.access.Status.Allowed:
		return allowed
	default:
		return denied
	}
}

// tokenDifference describes how two answers differ, or returns "". It ignores
// metadata, which holds the time of the request, and never shows the token.
func tokenDifference(got, want *authenticationv1.TokenReview) string {
	switch {
	case !equality.Semantic.DeepEqual(got.Status, want.Status):
		return fmt.Sprintf("TokenReview status is %+v, but the apiserver's is %+v", got.Status, want.Status)
	case !equality.Semantic.DeepEqual(got.Spec, want.Spec):
		return "TokenReview echoes a different spec"
	}
	return ""
}

// accessDifference is tokenDifference for SubjectAccessReviews.
func accessDifference(got, want *authorizationv1.SubjectAccessReview) string {
	switch {
	case got.Status != want.Status:
		return fmt.Sprintf("SubjectAccessReview status is %+v, but the apiserver's is %+v", got.Status, want.Status)
	case !equality.Semantic.DeepEqual(got.Spec, want.Spec):
		return fmt.Sprintf("SubjectAccessReview echoes %v, but the apiserver echoes %v", &got.Spec, &want.Spec)
	}
	return ""
}
