package load

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// leaseInterval is the kubelet's default.
const leaseInterval = 10 * time.Second

// Heartbeats is the probe that matters most: a node whose lease lapses is
// declared dead and loses its pods.
type Heartbeats struct {
	Recorder
	leases []nodeLease
}

type nodeLease struct {
	kubelet *Client
	node    string
	latest  atomic.Pointer[coordinationv1.Lease]
}

// NewHeartbeats has each kubelet read the lease of the node at the same index.
func NewHeartbeats(ctx context.Context, kubelets Fleet, nodes []string) (*Heartbeats, error) {
	h := &Heartbeats{leases: make([]nodeLease, len(nodes))}
	err := ForEach(ctx, len(nodes), func(ctx context.Context, i int) error {
		l := &h.leases[i]
		l.kubelet, l.node = kubelets[i], nodes[i]
		ctx, cancel := context.WithTimeout(ctx, Timeout)
		defer cancel()
		lease, err := l.read(ctx)
		l.latest.Store(lease)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the node leases: %w", err)
	}
	return h, nil
}

// Run renews every lease at the kubelet's pace for the given time.
func (h *Heartbeats) Run(ctx context.Context, duration time.Duration) {
	Schedule{Clients: len(h.leases), Every: leaseInterval, For: duration}.Run(ctx, func(turn Turn) {
		h.Measure(ctx, turn.Due, h.leases[turn.Client].renew)
	})
}

func (l *nodeLease) request(method string) *rest.Request {
	return l.kubelet.api.CoordinationV1().RESTClient().Verb(method).
		Namespace(corev1.NamespaceNodeLease).Resource("leases").Name(l.node).MaxRetries(0)
}

func (l *nodeLease) read(ctx context.Context) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	return lease, l.request(http.MethodGet).Do(ctx).Into(lease)
}

// renew reads the lease again after a failure, because that write may have
// arrived and changed its version.
func (l *nodeLease) renew(ctx context.Context) (err error) {
	lease := l.latest.Swap(nil)
	if lease == nil {
		if lease, err = l.read(ctx); err != nil {
			return err
		}
	}
	lease.Spec.RenewTime = new(metav1.NowMicro())
	renewed := &coordinationv1.Lease{}
	if err := l.request(http.MethodPut).Body(lease).Do(ctx).Into(renewed); err != nil {
		return err
	}
	l.latest.Store(renewed)
	return nil
}
