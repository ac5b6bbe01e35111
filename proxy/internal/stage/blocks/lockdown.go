package blocks

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
	"time"

	"seawall.dev/seawall/policy"
	"seawall.dev/seawall/policy/store"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/policyinput"
)

// defaultEssentials are the accounts under which these programs usually install.
// Each names its namespace, since anyone who has one can pick an account's name.
var defaultEssentials = policy.Match{ServiceAccounts: []string{
	// DNS and kube-proxy
	"kube-system/coredns", "kube-system/kube-dns", "kube-system/node-local-dns", "kube-system/kube-proxy",
	// Network plugins
	"kube-system/antrea-*", "kube-system/aws-node", "kube-system/calico-*", "kube-system/canal", "kube-system/cilium",
	"kube-system/cilium-operator", "kube-system/flannel", "kube-system/kindnet", "kube-system/kube-router",
	"kube-system/multus", "calico-system/*", "kube-flannel/flannel", "ovn-kubernetes/*",
	// Webhook backends, and the tunnel through which the apiserver may call them
	"cert-manager/cert-manager-webhook", "gatekeeper-system/gatekeeper-admin", "istio-system/istiod",
	"kyverno/kyverno-admission-controller", "kube-system/konnectivity-agent",
}}

type lockdown struct {
	store.Lockdown
	readmitOver time.Duration
	essentials  *policy.Matcher
}

func newLockdown(state *store.State) (l lockdown, err error) {
	given := state.Policy.Lockdown
	essentials := slices.Clone(given.Essentials)
	if given.DefaultEssentials == nil || *given.DefaultEssentials {
		essentials = append(essentials, defaultEssentials)
	}
	l = lockdown{Lockdown: state.Lockdown, readmitOver: state.ReadmitOver()}
	l.essentials, err = policy.NewListMatcher(essentials)
	return l, err
}

// shutOut returns the part of all clients that is refused.
func (l *lockdown) shutOut(now time.Time) float64 {
	sinceEnd := now.Sub(l.Ends)
	switch {
	case l.Reason != "" && (l.Ends.IsZero() || sinceEnd < 0):
		return 1
	case l.Ends.IsZero() || sinceEnd >= l.readmitOver:
		return 0
	default:
		return 1 - float64(sinceEnd)/float64(l.readmitOver)
	}
}

func (l *lockdown) refusal(req *exchange.Request, now time.Time) *status.Refusal {
	shutOut := l.shutOut(now)
	if shutOut == 0 || !isWorkload(req.Sender()) || req.Kind == exchange.Review || turnOf(req.Client) > shutOut || l.spares(policyinput.OfHead(req)) {
		return nil
	}
	message := "seawall: the cluster is in lockdown, and only essential workloads are served. The reason given: " + l.Reason
	if shutOut < 1 {
		message = "seawall: a lockdown has ended, and clients are being let in gradually. This one's turn is near."
	}
	refusal := status.TooManyRequests(exchange.LockedDown, message)
	refusal.RetryAfter = longestWait
	return refusal
}

// isWorkload includes whom the policy has put lower still.
func isWorkload(sender exchange.Sender) bool {
	return sender.Level >= exchange.Workloads && sender.Caller.By != exchange.Anonymous
}

func (l *lockdown) spares(seen policy.Request) bool {
	var room [8]int
	return len(l.essentials.AppendMatches(room[:0], &seen)) > 0
}

// turnOf places a client between 0 and 1, the same way in every seawall.
func turnOf(client exchange.Client) float64 {
	digest := sha256.Sum256([]byte(client.Workload + " " + client.Name))
	return float64(binary.BigEndian.Uint32(digest[:])) / math.MaxUint32
}

// LocksOut reports whether a lockdown would refuse some of a sender's requests.
func (e *Enforcer) LocksOut(sender exchange.Sender) bool {
	return isWorkload(sender) && !e.current.Load().spares(policyinput.OfSender(sender))
}
