package proxy

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

const (
	budgetsFile = "budgets.json"
	// tokenMaxAge is how long the apiserver itself goes by an earlier check of a token.
	tokenMaxAge = 10 * time.Second
)

var unconfirmedToken = status.TooManyRequests("token-lookup", "seawall could not confirm that this token is still good. Try again shortly.")

// authorized reports whether the apiserver will accept both the credential and the request.
func (p *parts) authorized(req *exchange.Request) (bool, *status.Refusal) {
	if !p.pathExists(req.Info) {
		return false, nil
	}
	if p.reviews.HasPass(req) {
		return true, nil
	}
	caller := p.tokens.Confirm(req, tokenMaxAge)
	if caller == nil {
		return false, unconfirmedToken
	}
	return p.reviews.Foresees(caller, req)
}

// pathExists is false for a namespace's path to what may not be in one. RBAC lets the
// namespace's owner ask for "its" nodes, though the apiserver serves no such thing.
func (p *parts) pathExists(info *request.RequestInfo) bool {
	resource := schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}
	itself := resource == schema.GroupResource{Resource: "namespaces"} && info.Name == info.Namespace && info.Verb != "create"
	return info.Namespace == "" || itself || p.apis.Namespaced(resource)
}
