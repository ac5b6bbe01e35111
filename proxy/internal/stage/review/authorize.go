package review

import (
	"context"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// An AccessReviewer asks the apiserver about access, as seawall's own user.
type AccessReviewer interface {
	Create(context.Context, *authorizationv1.SubjectAccessReview, metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error)
}

// retryPause follows a review of seawall's own that failed or was evicted at once.
// Without it, seawall would add one to every review that it forwards.
const retryPause = time.Second

// verdictTimeout bounds a question that a request waits for.
const verdictTimeout = 10 * time.Second

// Allows reports whether the apiserver said, within the TTL, that caller may
// make exactly the resource request req. Any doubt is a no. The refusal is for when the window had no room to ask.
func (c *Cache) Allows(caller *exchange.Caller, req *exchange.Request) (bool, *status.Refusal) {
	if c.memory.deleted(caller.User.UID) {
		return false, nil
	}
	allowed, refusal := c.decide(req, specOf(caller, req), c.memory.ttl())
	if refusal == noVerdict {
		return false, nil
	}
	return allowed, refusal
}

// Deleted reports whether the service account of a UID has lately been.
func (c *Cache) Deleted(uid string) bool { return c.memory.deleted(uid) }

// Authorizes asks the apiserver, now, whether the caller of req may make it.
func (c *Cache) Authorizes(req *exchange.Request) bool {
	allowed, _ := c.decide(req, specOf(req.Caller, req), 0)
	return allowed
}

// HasPermission reports whether req is a review whose caller has a stored permission
// to create that kind, as an answer from the cache requires.
func (c *Cache) HasPermission(req *exchange.Request) bool {
	maxAge := c.memory.ttl()
	if c.config.Down() {
		maxAge = c.memory.lifetime()
	}
	return req.Kind == exchange.Review && !req.Impersonates() && req.URL.Path == kindOf(req).path() && c.mayAsk(req.Caller, kindOf(req), maxAge)
}

var noVerdict = status.Unavailable("no-verdict",
	"seawall could not learn from the apiserver whether this request is authorized, which a limit on it depends on. Try again shortly.")

// WillAuthorize reports whether the apiserver, by what it said within the TTL, will authorize
// req for caller, any impersonation included. The refusal is for when it does not say.
func (c *Cache) WillAuthorize(caller *exchange.Caller, req *exchange.Request) (bool, *status.Refusal) {
	actor, specs := impersonation(caller, req.Header)
	if actor == nil || c.memory.deleted(caller.User.UID) {
		return false, nil
	}
	specs = append(specs, specOf(actor, req))
	if req.Creates && req.Kind == exchange.Stream { // for a write, the dry run has already checked create
		creating := specOf(actor, req)
		creating.ResourceAttributes.Verb = "create"
		specs = append(specs, creating)
	}
	for _, spec := range specs {
		if allowed, refusal := c.decide(req, spec, c.memory.ttl()); !allowed {
			return false, refusal
		}
	}
	return true, nil
}

// decide answers from memory if that is younger than maxAge, and else asks on a seat of req.
func (c *Cache) decide(req *exchange.Request, spec authorizationv1.SubjectAccessReviewSpec, maxAge time.Duration) (bool, *status.Refusal) {
	q := accessQuestion(spec)
	a := c.memory.answer(q.key, maxAge)
	if a != nil {
		return a.access.Allowed, nil
	}
	leave, refusal := c.config.Seat(req, pool.ClaimOf(req))
	if refusal != nil {
		return false, refusal
	}
	defer leave()
	if a = c.memory.answer(q.key, maxAge); a == nil { // unless another has asked meanwhile
		ctx, cancel := context.WithTimeout(req.Context(), verdictTimeout)
		defer cancel()
		a = c.askAccess(ctx, q.key, q.basis(), &spec)
	}
	if a == nil {
		return false, noVerdict
	}
	return a.access.Allowed, nil
}

// accessQuestion has a key that no client's review has, since askAccess keeps an answer whose spec the apiserver changed.
func accessQuestion(spec authorizationv1.SubjectAccessReviewSpec) *question {
	return &question{kind: accessReview, key: keyOf("own access review", &spec), access: &authorizationv1.SubjectAccessReview{Spec: spec}}
}

// askAccess returns nil if the apiserver does not answer.
func (c *Cache) askAccess(ctx context.Context, key credential.Digest, on basis, spec *authorizationv1.SubjectAccessReviewSpec) *answer {
	stamp := c.memory.stamp(on, time.Time{})
	review, err := c.config.Reviewer.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: *spec}, metav1.CreateOptions{})
	if err != nil {
		return nil
	}
	a := &answer{stamp: stamp, access: review.Status.DeepCopy()}
	c.memory.keepAnswer(&question{key: key}, a)
	return a
}

// specAbout asks about caller, and has yet to say what.
func specAbout(caller *exchange.Caller) authorizationv1.SubjectAccessReviewSpec {
	who := &caller.User
	spec := authorizationv1.SubjectAccessReviewSpec{User: who.Name, UID: who.UID, Groups: caller.Groups(), Extra: map[string]authorizationv1.ExtraValue{}}
	for key, values := range who.Extra {
		spec.Extra[key] = values
	}
	return spec
}

func specOf(caller *exchange.Caller, req *exchange.Request) authorizationv1.SubjectAccessReviewSpec {
	spec, info := specAbout(caller), req.Info
	if !info.IsResourceRequest {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: info.Verb, Path: info.Path}
		return spec
	}
	spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: info.Verb, Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource,
		Subresource: info.Subresource, Namespace: info.Namespace, Name: info.Name,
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
		if _, paused := c.memory.paused.Get(key); paused || c.memory.answer(key, c.memory.ttl()) != nil {
			return nil
		}
		leave, refusal := c.config.Seat(req, claim)
		if refusal != nil {
			return nil
		}
		defer leave()
		c.askAccess(ctx, key, on, spec)
		if c.memory.answer(key, c.memory.ttl()) == nil {
			c.memory.paused.Set(key, struct{}{}, retryPause)
		}
		return nil
	})
}
