package load

import (
	"context"
	"net/http"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// A Lease is renewed by the client that holds it.
type Lease struct {
	holder          *Client
	namespace, name string
	// leader is the holderIdentity in an election, and otherwise empty.
	leader string
	// latest is empty during a renewal, so that a late one cannot conflict with
	// the next. It holds nil when the version is unknown.
	latest chan *coordinationv1.Lease
}

// HoldLease reads a lease that exists.
func (c *Client) HoldLease(ctx context.Context, namespace, name string) (*Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	l := &Lease{holder: c, namespace: namespace, name: name, latest: make(chan *coordinationv1.Lease, 1)}
	current, err := l.read(ctx)
	if err != nil {
		return nil, err
	}
	l.latest <- current
	return l, nil
}

// Lead holds a lease as the leader of an election, which reads it before each
// renewal and writes its identity into it.
func (c *Client) Lead(ctx context.Context, namespace, name, identity string) (*Lease, error) {
	l, err := c.HoldLease(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	l.leader = identity
	return l, nil
}

// Renew reads the lease again after a failure, because that write may have
// arrived and changed its version.
func (l *Lease) Renew(ctx context.Context) (err error) {
	var current, renewed *coordinationv1.Lease
	select {
	case current = <-l.latest:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { l.latest <- renewed }()
	if current == nil || l.leader != "" {
		if current, err = l.read(ctx); err != nil {
			return err
		}
	}
	if l.leader != "" {
		current.Spec.HolderIdentity = &l.leader
	}
	current.Spec.RenewTime = new(metav1.NowMicro())
	answer := &coordinationv1.Lease{}
	if err := l.request(http.MethodPut).Body(current).Do(ctx).Into(answer); err != nil {
		return err
	}
	renewed = answer
	return nil
}

func (l *Lease) request(method string) *rest.Request {
	return l.holder.api.CoordinationV1().RESTClient().Verb(method).
		Namespace(l.namespace).Resource("leases").Name(l.name).MaxRetries(0)
}

func (l *Lease) read(ctx context.Context) (*coordinationv1.Lease, error) {
	lease := &coordinationv1.Lease{}
	return lease, l.request(http.MethodGet).Do(ctx).Into(lease)
}
