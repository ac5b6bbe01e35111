// Package seed fills a local control plane with nodes and workloads, and
// returns their credentials.
package seed

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/test/controlplane"
)

// leaseSeconds is the kubelet's default.
const leaseSeconds = 40

// A Cluster is a set of nodes. Kubelets[i] is the identity of Nodes[i].
type Cluster struct {
	Nodes    []string
	Kubelets []controlplane.Identity

	cp       *controlplane.ControlPlane
	backends []*Backend
}

// Nodes creates count nodes, each with a lease and a certificate of its own.
func Nodes(ctx context.Context, cp *controlplane.ControlPlane, count int) (*Cluster, error) {
	c := &Cluster{Nodes: make([]string, count), Kubelets: make([]controlplane.Identity, count), cp: cp}
	err := load.ForEach(ctx, count, func(ctx context.Context, i int) (err error) {
		name := fmt.Sprintf("node-%04d", i)
		c.Nodes[i] = name
		if c.Kubelets[i], err = cp.Kubelet(name); err != nil {
			return err
		}
		if _, err := cp.CreateNode(ctx, controlplane.Node{Name: name}); err != nil {
			return err
		}
		_, err = cp.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(ctx, &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: &name, LeaseDurationSeconds: new(int32(leaseSeconds))},
		}, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("seed %d nodes: %w", count, err)
	}
	return c, nil
}
