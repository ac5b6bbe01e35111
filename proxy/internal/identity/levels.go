package identity

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	breakGlassGroup = "seawall:break-glass"
	bootstrapGroup  = "system:bootstrappers"
)

// Levels sorts callers into priority levels. It goes by the real caller, since
// an impersonated user is unverified.
type Levels struct {
	BreakGlassUsers   sets.Set[string]
	ControlPlaneUsers sets.Set[string]
}

func (l *Levels) of(req *exchange.Request) exchange.Level {
	caller := req.Caller
	switch {
	case caller.By == exchange.Anonymous:
		return exchange.Lowest
	case l.BreakGlassUsers.Has(caller.User.Name),
		// An identity provider's groups are often open to many; the CA's are not.
		caller.By == exchange.Certificate && slices.Contains(caller.User.Groups, breakGlassGroup):
		return exchange.BreakGlass
	case caller.IsNode(), l.ControlPlaneUsers.Has(caller.User.Name):
		if isHeartbeat(req) {
			return exchange.Heartbeats
		}
		return exchange.ControlPlane
	case slices.Contains(caller.User.Groups, bootstrapGroup):
		return exchange.ControlPlane
	case caller.IsServiceAccount():
		return exchange.Workloads
	default:
		return exchange.People
	}
}

func isHeartbeat(req *exchange.Request) bool {
	info := req.Info
	return info.APIGroup == "coordination.k8s.io" && info.Resource == "leases" && info.Subresource == "" &&
		(info.Verb == "get" || info.Verb == "create" || info.Verb == "update")
}
