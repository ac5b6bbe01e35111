package identity

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/policyinput"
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
	// Assigned returns the users whom the policy gives a level.
	Assigned func() map[string]exchange.Level
}

// Assign gives a request its client and level, if its caller is known. One that is explained or
// replayed comes with its caller.
func (l *Levels) Assign(req *exchange.Request) {
	if req.Caller == nil {
		return
	}
	if req.Explanation != nil && req.Explanation.Candidate != nil {
		tried := *l
		tried.Assigned = func() map[string]exchange.Level { return policyinput.AssignedLevels(req.Explanation.Candidate) }
		l = &tried
	}
	level, why := l.Of(req)
	req.Client, req.CallerLevel, req.Level = req.Caller.Client(req.Source.Addr()), level, level
	if req.Explanation != nil {
		req.Explanation.LevelReason = why
	}
}

// Of returns a request's level, and why it has it.
func (l *Levels) Of(req *exchange.Request) (_ exchange.Level, why string) {
	level, why := l.OfCaller(req.Caller)
	if level == exchange.ControlPlane && isHeartbeat(req) && why != bootstrapping {
		return exchange.Heartbeats, "it renews a lease for a node or a control-plane identity"
	}
	return level, why
}

const bootstrapping = "the caller has a bootstrap token"

// OfCaller returns the level of all that a caller asks, leases aside.
func (l *Levels) OfCaller(caller *exchange.Caller) (_ exchange.Level, why string) {
	assigned, isAssigned := l.Assigned()[caller.User.Name]
	switch {
	case caller.By == exchange.Anonymous:
		return exchange.Lowest, "the caller is anonymous"
	case l.BreakGlassUsers.Has(caller.User.Name):
		return exchange.BreakGlass, "the caller is in --break-glass-users"
	// An identity provider's groups are often open to many; the CA's are not.
	case caller.By == exchange.Certificate && slices.Contains(caller.User.Groups, breakGlassGroup):
		return exchange.BreakGlass, "the caller's certificate is in group " + breakGlassGroup
	case isAssigned:
		return assigned, "the policy lists the caller under this level"
	case caller.IsNode():
		return exchange.ControlPlane, "the caller is a node"
	case l.ControlPlaneUsers.Has(caller.User.Name):
		return exchange.ControlPlane, "the caller is in --control-plane-users"
	case slices.Contains(caller.User.Groups, bootstrapGroup):
		return exchange.ControlPlane, bootstrapping
	case caller.IsServiceAccount():
		return exchange.Workloads, "the caller is a service account"
	default:
		return exchange.People, "the caller is neither a service account nor a part of the control plane"
	}
}

// ControlPlane returns one caller of each kind that has that level by its name
// or group.
func (l *Levels) ControlPlane() []*exchange.Caller {
	callers := []*exchange.Caller{
		exchange.Named(exchange.NodeUserPrefix+"any", user.NodesGroup),
		exchange.Named("system:bootstrap:any", bootstrapGroup),
	}
	for name := range l.ControlPlaneUsers.Union(sets.KeySet(l.Assigned())) {
		caller := exchange.Named(name)
		if level, _ := l.OfCaller(caller); level == exchange.ControlPlane {
			callers = append(callers, caller)
		}
	}
	return callers
}

func isHeartbeat(req *exchange.Request) bool {
	info := req.Info
	return info.APIGroup == "coordination.k8s.io" && info.Resource == "leases" && info.Subresource == "" &&
		(info.Verb == "get" || info.Verb == "create" || info.Verb == "update")
}
