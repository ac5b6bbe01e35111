package proxy

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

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
	// RBAC would let a namespace's owner delete "its" nodes, though there is no such path.
	info := req.Info
	if info.Namespace != "" && info.Resource != "namespaces" && p.apis.ClusterScoped(schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}) {
		return false, nil
	}
	caller := p.tokens.Confirm(req, tokenMaxAge)
	if caller == nil {
		return false, unconfirmedToken
	}
	return p.reviews.Foresees(caller, req)
}
