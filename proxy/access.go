package proxy

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"

	"seawall.dev/seawall/proxy/internal/apiserver/catalog"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stage/identity"
	"seawall.dev/seawall/proxy/internal/stage/review"
)

// tokenMaxAge is how long the apiserver itself goes by an earlier check of a token.
const tokenMaxAge = 10 * time.Second

// access tells what the apiserver would let a request do.
type access struct {
	apis    *catalog.Catalog
	tokens  *identity.Tokens
	reviews *review.Cache
}

var unconfirmedToken = status.TooManyRequests("token-lookup", "seawall could not confirm that this token is still good. Try again shortly.")

// authorized reports whether the apiserver will accept both the credential and the request.
func (a access) authorized(req *exchange.Request) (bool, *status.Refusal) {
	if !a.pathExists(req.Info) {
		return false, nil
	}
	if a.reviews.HasPermission(req) {
		return true, nil
	}
	caller, _ := a.tokens.Confirm(req, tokenMaxAge)
	if caller == nil {
		return false, unconfirmedToken
	}
	return a.reviews.WillAuthorize(caller, req)
}

// pathExists is false for a namespace's path to what may not be in one. RBAC lets the
// namespace's owner ask for "its" nodes, though the apiserver serves no such thing.
func (a access) pathExists(info *request.RequestInfo) bool {
	resource := schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}
	itself := resource == schema.GroupResource{Resource: "namespaces"} && info.Name == info.Namespace && info.Verb != "create"
	return info.Namespace == "" || itself || a.apis.Namespaced(resource)
}

// allowedCaller returns the caller if, within the cache's lifetime, the apiserver has accepted its
// credential and allowed it exactly this request. An answer from memory needs no less.
// The refusal is for when the window had no room to ask.
func (a access) allowedCaller(req *exchange.Request) (*exchange.Caller, *status.Refusal) {
	ttl := a.reviews.TTL()
	if ttl == 0 {
		return nil, nil
	}
	caller, busy := a.tokens.Confirm(req, ttl)
	if caller == nil {
		return nil, busy
	}
	if allowed, busy := a.reviews.Allows(caller, req); !allowed {
		return nil, busy
	}
	return caller, nil
}
