package doctor

import (
	"os"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"
)

func TestNeededPermissionsAreThoseThatShip(t *testing.T) {
	manifest, err := os.ReadFile("../../../../deploy/rbac.yaml")
	if err != nil {
		t.Fatal(err)
	}
	granted := sets.New[permission]()
	for document := range strings.SplitSeq(string(manifest), "\n---\n") {
		var role rbacv1.ClusterRole
		if err := yaml.Unmarshal([]byte(document), &role); err != nil {
			t.Fatal(err)
		}
		if role.Name != "seawall" {
			continue
		}
		for _, rule := range role.Rules {
			for _, verb := range rule.Verbs {
				for _, path := range rule.NonResourceURLs {
					granted.Insert(permission{verb: verb, path: path})
				}
				for _, resource := range rule.Resources {
					granted.Insert(permission{verb: verb, group: rule.APIGroups[0], resource: resource})
				}
			}
		}
	}
	checked := sets.New[permission]()
	for _, p := range needed() {
		if p.namespace == "" { // the others come from one of Kubernetes' own roles
			checked.Insert(p)
		}
	}
	if different := granted.SymmetricDifference(checked); different.Len() > 0 {
		t.Errorf("the manifest and the check differ in %v", different.UnsortedList())
	}
}
