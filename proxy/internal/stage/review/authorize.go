package review

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// An AccessReviewer asks the apiserver about access, as seawall's own user.
type AccessReviewer interface {
	Create(context.Context, *authorizationv1.SubjectAccessReview, metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error)
}

// fruitlessPause follows an own question that failed or was evicted at once,
// which would otherwise double every forwarded one.
const fruitlessPause = time.Second

// Allows reports whether the apiserver said, within the TTL, that caller may
// make exactly the resource request req. Any doubt is a no.
func (c *Cache) Allows(caller *exchange.Caller, req *exchange.Request) bool {
	if c.memory.deleted(caller.User.UID) {
		return false
	}
	q := &question{kind: accessReview, access: &authorizationv1.SubjectAccessReview{Spec: specOf(caller, req)}}
	q.key = keyOf("access review", &q.access.Spec)
	a := c.memory.answer(q.key, c.memory.ttl())
	if a == nil {
		ctx, cancel := c.detach(req.Context())
		defer cancel()
		c.askOwn(req.WithContext(ctx), pool.ClaimOf(req), q.key, q.basis(), &q.access.Spec)
		a = c.memory.answer(q.key, c.memory.ttl())
	}
	return a != nil && a.access.Allowed
}

// Authorizes asks the apiserver, now, whether the caller of req may make it.
func (c *Cache) Authorizes(req *exchange.Request) bool {
	seat, refusal := c.config.Seats.Take(req, pool.ClaimOf(req))
	if refusal != nil {
		return false
	}
	defer seat.Release()
	review, err := c.config.Reviewer.Create(req.Context(), &authorizationv1.SubjectAccessReview{Spec: specOf(req.Caller, req)}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed
}

func specOf(caller *exchange.Caller, req *exchange.Request) authorizationv1.SubjectAccessReviewSpec {
	who, info := &caller.User, req.Info
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: who.Name, UID: who.UID, Groups: caller.Groups(), Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: info.Verb, Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource,
			Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name,
		},
	}
	for key, values := range who.Extra {
		spec.Extra[key] = values
	}
	if !info.IsResourceRequest {
		spec.ResourceAttributes, spec.NonResourceAttributes = nil, &authorizationv1.NonResourceAttributes{Verb: info.Verb, Path: info.Path}
		return spec
	}
	if info.FieldSelector != "" {
		spec.ResourceAttributes.FieldSelector = &authorizationv1.FieldSelectorAttributes{RawSelector: info.FieldSelector}
	}
	if info.LabelSelector != "" {
		spec.ResourceAttributes.LabelSelector = &authorizationv1.LabelSelectorAttributes{RawSelector: info.LabelSelector}
	}
	return spec
}

// askOwn makes sure that a fresh answer to spec is stored under key, if it can.
// Without one, the caller's own request is forwarded.
func (c *Cache) askOwn(req *exchange.Request, claim fairqueue.Claim, key credential.Digest, on basis, spec *authorizationv1.SubjectAccessReviewSpec) {
	ctx := req.Context()
	c.flights.Do(ctx, flightKey{question: key, epoch: c.memory.epoch(on)}, func() *answer {
		if _, paused := c.memory.fruitless.Get(key); paused || c.memory.answer(key, c.memory.ttl()) != nil {
			return nil
		}
		seat, refusal := c.config.Seats.Take(req, claim)
		if refusal != nil {
			return nil
		}
		defer seat.Release()
		stamp := c.memory.stamp(on, time.Time{})
		review, err := c.config.Reviewer.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: *spec}, metav1.CreateOptions{})
		if err == nil {
			c.memory.keepAnswer(&question{key: key}, &answer{stamp: stamp, access: review.Status.DeepCopy()})
		}
		if c.memory.answer(key, c.memory.ttl()) == nil {
			c.memory.fruitless.Set(key, struct{}{}, fruitlessPause)
		}
		return nil
	})
}
