package e2e

import (
	"slices"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/test/controlplane"
)

func TestDefaultControlPlaneUsersCoverTheBootstrapRBAC(t *testing.T) {
	t.Parallel()
	// A controller behind a feature gate has a role only while that is on.
	cp := startControlPlane(t, controlplane.Options{APIServerFlags: []string{"--feature-gates=AllAlpha=true,AllBeta=true", "--runtime-config=api/all=true"}})
	bootstrapped := metav1.ListOptions{LabelSelector: "kubernetes.io/bootstrapping=rbac-defaults"}
	clusterWide, err := cp.Client.RbacV1().ClusterRoleBindings().List(t.Context(), bootstrapped)
	check(t, err)
	namespaced, err := cp.Client.RbacV1().RoleBindings("").List(t.Context(), bootstrapped)
	check(t, err)
	var subjects []rbacv1.Subject
	for _, binding := range clusterWide.Items {
		subjects = slices.Concat(subjects, binding.Subjects)
	}
	for _, binding := range namespaced.Items {
		subjects = slices.Concat(subjects, binding.Subjects)
	}
	users := sets.New[string]()
	for _, subject := range subjects {
		switch subject.Kind {
		case rbacv1.UserKind:
			users.Insert(subject.Name)
		case rbacv1.ServiceAccountKind:
			users.Insert("system:serviceaccount:" + subject.Namespace + ":" + subject.Name)
		}
	}
	if !users.Has("system:serviceaccount:kube-system:deployment-controller") {
		t.Fatalf("the bootstrap RBAC names only %v", sets.List(users))
	}
	for _, user := range sets.List(users) {
		if x := query(t, newCLI(sharedSeawall), "explain --user "+user+" /api", new(policyv1.ExplainResponse)); x.GetLevel() != "control-plane" {
			t.Errorf("the default of --control-plane-users lacks %s", user)
		}
	}
}
