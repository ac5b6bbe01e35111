package load

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// leaseInterval is the kubelet's default.
const leaseInterval = 10 * time.Second

// Heartbeats is the probe that matters most: a node whose lease lapses is
// declared dead and loses its pods.
type Heartbeats struct {
	Recorder
	leases []*Lease
}

// NewHeartbeats has each kubelet read the lease of the node at the same index.
func NewHeartbeats(ctx context.Context, kubelets Fleet, nodes []string) (*Heartbeats, error) {
	h := &Heartbeats{leases: make([]*Lease, len(nodes))}
	err := ForEach(ctx, len(nodes), func(ctx context.Context, i int) (err error) {
		h.leases[i], err = kubelets[i].HoldLease(ctx, corev1.NamespaceNodeLease, nodes[i])
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the node leases: %w", err)
	}
	return h, nil
}

// Probe renews every lease at the kubelet's pace.
func (h *Heartbeats) Probe() Probe {
	renew := func(ctx context.Context, turn Turn) error { return h.leases[turn.Client].Renew(ctx) }
	return Probe{Name: "Node leases", Clients: len(h.leases), Every: leaseInterval, Send: renew}
}

// Run records the probe for the given time.
func (h *Heartbeats) Run(ctx context.Context, duration time.Duration) {
	h.Probe().Run(ctx, &h.Recorder, duration, nil)
}
