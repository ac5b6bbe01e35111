package seed

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// leaderLeaseSeconds is the default of leader election.
const leaderLeaseSeconds = 15

// Election creates a lease that the service accounts of its namespace may hold.
func (c *Cluster) Election(ctx context.Context, namespace, name string) error {
	if err := c.ensureNamespace(ctx, namespace); err != nil {
		return err
	}
	if _, err := c.cp.Client.CoordinationV1().Leases(namespace).Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       coordinationv1.LeaseSpec{LeaseDurationSeconds: new(int32(leaderLeaseSeconds))},
	}, metav1.CreateOptions{}); err != nil {
		return err
	}
	return c.AllowAccounts(ctx, namespace, name+"-election", rbacv1.PolicyRule{
		APIGroups: []string{coordinationv1.GroupName}, Resources: []string{"leases"}, Verbs: []string{"get", "update"},
	})
}
