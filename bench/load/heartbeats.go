package load

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// leaseInterval is the kubelet's default.
const leaseInterval = 10 * time.Second

// Heartbeats returns the probe that matters most: a node whose lease lapses is declared
// dead and loses its pods. Each kubelet renews that of the node at the same index.
func Heartbeats(ctx context.Context, kubelets Fleet, nodes []string) (Probe, error) {
	leases := make([]*Lease, len(nodes))
	err := ForEach(ctx, len(nodes), func(ctx context.Context, i int) (err error) {
		leases[i], err = kubelets[i].HoldLease(ctx, corev1.NamespaceNodeLease, nodes[i])
		return err
	})
	if err != nil {
		return Probe{}, fmt.Errorf("read the node leases: %w", err)
	}
	renew := func(ctx context.Context, turn Turn) error { return leases[turn.Client].Renew(ctx) }
	return Probe{Name: "Node leases", Clients: len(leases), Every: leaseInterval, Send: renew}, nil
}
