package exchange

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/exchange/credential"
)

// NodeUserPrefix starts every node's user name.
const NodeUserPrefix = "system:node:"

// A Caller is who a credential belongs to.
type Caller struct {
	User user.DefaultInfo
	By   Method
	// Credential stands for the very token or certificate.
	Credential credential.Digest
	// Expires is when the credential lapses, or zero if it does not say.
	Expires time.Time
	// Confirmed is when the apiserver was last asked about a token.
	Confirmed time.Time
}

// Nobody is the caller of a request with no credential.
var Nobody = &Caller{User: user.DefaultInfo{Name: user.Anonymous, Groups: []string{user.AllUnauthenticated}}}

// Named returns a caller known only by name, as if it had a token. A service
// account gets its usual groups.
func Named(name string, groups ...string) *Caller {
	if namespace, _, err := serviceaccount.SplitUsername(name); err == nil {
		groups = append(serviceaccount.MakeGroupNames(namespace), groups...)
	}
	return &Caller{User: user.DefaultInfo{Name: name, Groups: groups}, By: Token}
}

// A Method is how a caller proved its identity.
type Method uint8

// The ways to prove an identity.
const (
	Anonymous Method = iota
	Token
	Certificate
)

// IsNode reports whether the Node authorizer takes the user for a node.
func IsNode(name string, groups []string) bool {
	return len(name) > len(NodeUserPrefix) && strings.HasPrefix(name, NodeUserPrefix) &&
		slices.Contains(groups, user.NodesGroup)
}

// IsAnonymous reports whether the apiserver treats a user as one with no credential.
func IsAnonymous(name string, groups []string) bool {
	return name == user.Anonymous || slices.Contains(groups, user.AllUnauthenticated)
}

// WorkloadOf names a user's workload. All nodes together are one.
func WorkloadOf(name string, groups []string) string {
	if IsNode(name, groups) {
		return user.NodesGroup
	}
	return name
}

// IsNode reports whether the caller is a kubelet.
func (c *Caller) IsNode() bool { return IsNode(c.User.Name, c.User.Groups) }

// Groups returns the groups that the apiserver will see. To a certificate's it
// adds system:authenticated.
func (c *Caller) Groups() []string {
	groups := c.User.Groups
	if c.User.Name == user.Anonymous || slices.Contains(groups, user.AllAuthenticated) || slices.Contains(groups, user.AllUnauthenticated) {
		return groups
	}
	return append(slices.Clip(groups), user.AllAuthenticated)
}

// IsServiceAccount reports whether the caller is a service account.
func (c *Caller) IsServiceAccount() bool {
	return strings.HasPrefix(c.User.Name, serviceaccount.ServiceAccountUsernamePrefix)
}

// Client names the copy of the caller's workload that connects from source.
func (c *Caller) Client(source netip.Addr) Client {
	if c.IsNode() {
		return Client{Workload: user.NodesGroup, Name: c.User.Name[len(NodeUserPrefix):]}
	}
	if pod := c.User.Extra[serviceaccount.PodNameKey]; len(pod) > 0 && c.IsServiceAccount() {
		return Client{Workload: c.User.Name, Name: pod[0]}
	}
	return Client{Workload: c.User.Name, Name: source.String(), ByAddress: true}
}

// A Sender is all that a block can see of a request.
type Sender struct {
	Caller    *Caller
	Level     Level // before any rule or storm
	UserAgent string
	Source    netip.Addr
	// Unidentified says that Caller is Nobody only because its token could not be looked up.
	Unidentified bool
}

// A Client is one copy of a workload.
type Client struct {
	Workload string
	// Name is a pod's or node's name, or else a source address.
	Name      string
	ByAddress bool
}

// A Level is a priority class.
type Level uint8

// The levels, highest first.
const (
	BreakGlass Level = iota
	Heartbeats
	ControlPlane
	People
	Workloads
	Lowest

	Levels = iota
)

func (l Level) String() string {
	return [Levels]string{"break-glass", "heartbeats", "control-plane", "people", "workloads", "lowest"}[l]
}

// LevelNamed is the inverse of String. Any other name gives Lowest.
func LevelNamed(name string) (level Level) {
	for level < Lowest && level.String() != name {
		level++
	}
	return level
}

// Shares returns each level's default part of a pool of seats, indexed by Level.
// Break-glass takes no seats, so its share is nominal.
func Shares() []int {
	return []int{BreakGlass: 1, Heartbeats: 20, ControlPlane: 30, People: 20, Workloads: 25, Lowest: 4}
}
