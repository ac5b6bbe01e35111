package doctor

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"

	"seawall.dev/seawall/proxy/internal/apiserver/frontproxy"
)

// A permission is on a resource, or else on a path.
type permission struct{ verb, group, resource, namespace, name, path string }

// needed returns what deploy/rbac.yaml grants.
func needed() []permission {
	all := []permission{
		{verb: "create", group: "authentication.k8s.io", resource: "tokenreviews"},
		{verb: "create", group: "authorization.k8s.io", resource: "subjectaccessreviews"},
		{verb: "create", group: "authorization.k8s.io", resource: "selfsubjectrulesreviews"},
		{verb: "get", path: "/metrics"},
	}
	for _, verb := range []string{"list", "watch"} {
		for _, resource := range []string{"roles", "rolebindings", "clusterroles", "clusterrolebindings"} {
			all = append(all, permission{verb: verb, group: "rbac.authorization.k8s.io", resource: resource})
		}
		all = append(all, permission{verb: verb, resource: "serviceaccounts"}, permission{verb: verb, group: "apiregistration.k8s.io", resource: "apiservices"})
	}
	for _, verb := range []string{"get", "list", "watch"} {
		all = append(all, permission{verb: verb, resource: "configmaps", namespace: frontproxy.Namespace, name: frontproxy.ConfigMapName})
	}
	return all
}

func (p permission) String() string {
	if p.name != "" {
		return p.verb + " " + p.resource + " " + p.namespace + "/" + p.name
	}
	return p.verb + " " + p.resource + p.path
}

func (p permission) review() *authorizationv1.SelfSubjectAccessReview {
	review := new(authorizationv1.SelfSubjectAccessReview)
	if p.path != "" {
		review.Spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: p.verb, Path: p.path}
	} else {
		review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{Verb: p.verb, Group: p.group, Resource: p.resource, Namespace: p.namespace, Name: p.name}
	}
	return review
}

func (e *environment) permissions(ctx context.Context) []Finding {
	f := checkRBAC.of("")
	reviews := authorizationclient.NewForConfigOrDie(e.Upstreams.OwnAt(e.ready[0])).SelfSubjectAccessReviews()
	everything := permission{verb: "*", group: "*", resource: "*"}
	var lacking []string
	for _, p := range append(needed(), everything) {
		review, err := reviews.Create(ctx, p.review(), metav1.CreateOptions{})
		switch {
		case err != nil && lacking == nil:
			return []Finding{f.skip("cannot ask whether seawall may %s: %v", p, err)}
		case err != nil: // what is known to be lacking still is
		case p == everything && review.Status.Allowed:
			return []Finding{f.warn("the user of --kubeconfig may do everything").remedy("Give seawall a user of its own, with only deploy/rbac.yaml.")}
		case p != everything && !review.Status.Allowed:
			lacking = append(lacking, p.String())
		}
	}
	if lacking != nil {
		return []Finding{f.fail("the user of --kubeconfig may not %s", strings.Join(lacking, ", ")).
			remedy("Apply deploy/rbac.yaml, with that user as the subject of both bindings and the FlowSchema.")}
	}
	return []Finding{f.ok("the user of --kubeconfig has all that seawall needs")}
}

// owners asks for what deploy/rbac-owners.yaml grants.
func (e *environment) owners(ctx context.Context) []Finding {
	f, lacks := checkOwners.of(""), reviewerAt(authorizationclient.NewForConfigOrDie(e.Upstreams.OwnAt(e.ready[0])).SelfSubjectAccessReviews())
	var lacking []string
	for _, p := range []permission{
		{verb: "get", resource: "pods"}, {verb: "get", group: "apps", resource: "replicasets"},
		{verb: "get", resource: "events"}, {verb: "create", resource: "events"}, {verb: "update", resource: "events"},
	} {
		switch verbs, err := lacks(ctx, p); {
		case err != nil:
			return []Finding{f.skip("cannot ask whether seawall may %s: %v", p, err)}
		case verbs != nil:
			lacking = append(lacking, p.String())
		}
	}
	if lacking != nil {
		return []Finding{f.warn("the user of --kubeconfig may not %s, so a storm's owner is not named or not told", strings.Join(lacking, ", ")).
			remedy("Apply deploy/rbac-owners.yaml, with that user as its subject.")}
	}
	return []Finding{f.ok("seawall may name a storm's DaemonSet, Deployment or Job, and give it an Event")}
}
