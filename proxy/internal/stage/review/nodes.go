package review

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/credential"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

// One review can serve all nodes. The Node and RBAC authorizers only ever allow,
// so what they allow for a fresh random node name they allow for every name:
// only a rule without resourceNames can match it. A webhook could deny one node
// unseen, hence the check.

// perPodExtras differ between a workload's pods, and RBAC ignores them.
var perPodExtras = []string{
	serviceaccount.PodNameKey, serviceaccount.PodUIDKey,
	serviceaccount.NodeNameKey, serviceaccount.NodeUIDKey, user.CredentialIDKey,
}

var nodePermissionKeys = [kinds]credential.Digest{
	tokenReview:  credential.Sum("any node may review tokens"),
	accessReview: credential.Sum("any node may review access"),
}

func randomNodeName() string { return "seawall-" + strings.ToLower(rand.Text()) }

func (c *Cache) sharing(maxAge time.Duration) bool {
	return c.config.WebhookCheck != nil && c.config.WebhookCheck.holds(maxAge-c.memory.ttl())
}

// usesNodePermission reports whether the permission of all nodes may stand in for the
// caller's own. It says nothing of the credential, which needs its own proof.
func (c *Cache) usesNodePermission(caller *exchange.Caller, maxAge time.Duration) bool {
	if !c.sharing(maxAge) || !caller.IsNode() {
		return false
	}
	now := time.Now()
	return caller.By == exchange.Certificate || now.Sub(caller.Confirmed) < maxAge && !credential.Lapsed(caller.Expires, now)
}

func (c *Cache) hasNodePermission(caller *exchange.Caller, k kind, maxAge time.Duration) bool {
	if !c.usesNodePermission(caller, maxAge) {
		return false
	}
	a := c.memory.answer(nodePermissionKeys[k], maxAge)
	return a != nil && a.access.Allowed
}

func (c *Cache) lookupForAllNodes(q *question, maxAge time.Duration) *answer {
	if !c.sharing(maxAge) {
		return nil
	}
	spec := forAllNodes(q)
	if spec == nil {
		return nil
	}
	a := c.memory.answer(keyOf("all nodes", spec), maxAge)
	// Any other verdict may depend on the name.
	if a == nil || !a.access.Allowed || !strings.HasPrefix(a.access.Reason, "RBAC: allowed by") {
		return nil
	}
	return a
}

// forAllNodes returns q without what differs from node to node, or nil if q is
// not simply about a part of one node.
func forAllNodes(q *question) *authorizationv1.SubjectAccessReviewSpec {
	if q.access == nil {
		return nil
	}
	spec := q.access.Spec
	on := spec.ResourceAttributes
	if on == nil || on.Group != "" || on.Resource != "nodes" || on.Subresource == "" || on.Name == "" || on.Namespace != "" ||
		on.FieldSelector != nil || on.LabelSelector != nil || slices.Contains(spec.Groups, user.NodesGroup) {
		return nil
	}
	spec.ResourceAttributes = on.DeepCopy()
	spec.ResourceAttributes.Name = ""
	spec.Extra = maps.Clone(spec.Extra)
	for _, key := range perPodExtras {
		delete(spec.Extra, key)
	}
	return &spec
}

// askForAllNodes asks the general questions that could spare req its own.
func (c *Cache) askForAllNodes(req *exchange.Request, q *question) {
	ttl := c.memory.ttl()
	if !c.sharing(ttl) {
		return
	}
	if c.usesNodePermission(req.Caller, ttl) {
		claim := fairqueue.Claim{Level: int(req.Level), Workload: "node pass"}
		c.askOwn(req, claim, nodePermissionKeys[q.kind], onClusterRBAC, &authorizationv1.SubjectAccessReviewSpec{
			User:   exchange.NodeUserPrefix + randomNodeName(),
			Groups: []string{user.NodesGroup, user.AllAuthenticated},
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: "create", Group: q.kind.group(), Version: "v1", Resource: q.kind.resource(),
			},
		})
	}
	if spec := forAllNodes(q); spec != nil && c.mayAsk(req.Caller, q.kind, ttl) {
		key := keyOf("all nodes", spec)
		spec.ResourceAttributes.Name = randomNodeName()
		claim, done := c.claim(req, q)
		defer done()
		c.askOwn(req, claim, key, onClusterRBAC, spec)
	}
}
