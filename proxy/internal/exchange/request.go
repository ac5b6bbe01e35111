// Package exchange is the record that the stages of the chain share: what a
// request asks, who asks it, and how it ended. Stages import it and never each
// other.
package exchange

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/endpoints/request"

	"seawall.dev/seawall/policy"
)

// DefaultGroup has the upstreams of requests that nothing routes elsewhere.
const DefaultGroup = "default"

// MaxSelectorKeys bounds those of one request. A short key takes many times its length in memory, even
// while its sender is unknown.
const MaxSelectorKeys = 256

// HopHeader marks what a seawall sends upstream. One that receives it answers
// 508, which tells the sender that its upstream leads back to seawall.
const HopHeader = "Seawall-Hop"

// A Handler is the rest of the chain.
type Handler func(http.ResponseWriter, *Request)

// A Clock tells the time to the stages that decide, so that they can also run on
// a time that is not the present.
type Clock func() time.Time

// A Request is one client request on its way through the chain, in parts that each
// have their own writers. Only the goroutine that serves it may touch it.
type Request struct {
	*http.Request
	Question
	Identity
	Price Price
	// Payload is the whole body, once the stage body has buffered it.
	Payload []byte
	Placement
	Outcome

	// The chain sets these two before the first stage.
	Gate Gate
	// Explanation is nil for a request that is really served.
	Explanation *Explanation

	suspension
	hooks []hook
}

// A Question is what a request asks, and from where. The stage parse writes it.
type Question struct {
	Info       *request.RequestInfo
	Kind       Kind
	Source     netip.AddrPort
	Arrived    time.Time
	Connection *Connection
	// Scope is set for resource requests, and the selectors' keys for those on
	// a collection.
	Scope                Scope
	FieldKeys, LabelKeys []string
	// These have the keys that only leave objects out, as in "key!=value".
	NegatedFieldKeys, NegatedLabelKeys []string
	// SelectedName is the one name that a field selector leaves, if any.
	SelectedName string
	// TooManyKeys says that the keys were left out, for which the request is to be refused.
	TooManyKeys bool
	// Replays says that it is a watch that first returns the collection.
	Replays bool
	// Creates says that RBAC asks for the verb create too. The stage upsert finds out
	// for a PUT or an apply.
	Creates bool
	// Aggregated says that another server behind the apiserver answers it.
	Aggregated bool
	// Load is nil unless the apiserver itself returns a collection for it.
	Load *Load
}

// An Identity is who asks. The stage identity writes it.
type Identity struct {
	// Caller is nil until it is known. It is shared between requests: read only.
	Caller      *Caller
	Client      Client
	CallerLevel Level
	// Unidentified says that an observed request goes on as Nobody's, since its token's lookup failed.
	Unidentified bool
}

// A Placement is where a request waits and goes. The stages limits, storm, rules, mirror and
// admission change it.
type Placement struct {
	// Level starts as CallerLevel.
	Level Level
	// Storming says that it is part of a storm.
	Storming bool
	// Group names the upstreams that it may go to.
	Group string
	// Queued is how long it has waited for seats, in all pools together.
	Queued time.Duration
	// DelayedBy names the first wait after which that was noticeable.
	DelayedBy Reason
	// Owed is what the rules found it to owe to shared budgets, which it pays once it is authorized.
	Owed []Debit
	// Once Withdraw is closed, a load that still waits for the window gives up its place. Admission then
	// sets Withdrawn, and leaves the answer to the stage that gave the channel.
	Withdraw  <-chan struct{}
	Withdrawn bool
}

// A Debit is an amount of one rule's budget, in the unit of its limit.
type Debit struct {
	Rule   *policy.Rule
	Amount int
}

// An Outcome is how a request ended. Whoever answers writes it.
type Outcome struct {
	// Status is the code sent to the client, or zero if it left first.
	Status int
	// Refusal names why seawall itself refused the request.
	Refusal Reason
	// Spared names the measures that were only observed.
	Spared []Reason
	// Rule names the one that refused it, or would have.
	Rule string
	// ObservedRule is the first refusal of a rule that only observes. It has no part in the request's result.
	ObservedRule Result
	// Forecast is set only while observing.
	Forecast Forecast
	// Cached says that another request's answer served it.
	Cached bool
	// Mirror is Mirrored, or says why the mirror passed a LIST or a watch on. It is empty
	// if the mirror did not see it.
	Mirror Reason
	// Size is how large one object that was returned is before compression.
	Size int64
	// Tally is told of the answer's bytes as they leave. It may be nil.
	Tally interface{ AddBytes(int) }
}

// A Reason is a short, fixed name for a refusal or another measure, fit for a
// metric label.
type Reason string

// Mirrored is the outcome of a request that the mirror answers.
const Mirrored Reason = "served"

// WithContext returns a copy that ctx governs and whose outcome is its own.
func (r *Request) WithContext(ctx context.Context) *Request {
	clone := *r
	clone.Request = r.Request.WithContext(ctx)
	clone.suspension, clone.hooks = suspension{}, slices.Clone(r.hooks)
	return &clone
}

// DropTimeout leaves the request's time limit to the apiserver.
func (r *Request) DropTimeout() {
	if query := r.URL.Query(); query.Has("timeout") {
		query.Del("timeout")
		changed := *r.URL
		changed.RawQuery = query.Encode()
		r.URL = &changed
	}
}

// Sender returns who sent it, in a form that may outlast the request.
func (r *Request) Sender() Sender {
	return Sender{Caller: r.Caller, Level: r.CallerLevel, UserAgent: r.UserAgent(), Source: r.Source.Addr(), Unidentified: r.Unidentified}
}

// Shape returns what it asks. The text is bounded, but may share the request's
// memory.
func (r *Request) Shape() Shape {
	info := r.Info
	switch {
	case r.Load != nil:
		return r.Load.Shape
	case info.IsResourceRequest:
		return Shape{Verb: info.Verb, Group: bound(info.APIGroup), Resource: bound(info.Resource), Subresource: bound(info.Subresource), Scope: r.Scope}
	}
	root := info.Path
	if end := strings.Index(strings.TrimPrefix(root, "/"), "/"); end >= 0 {
		root = root[:end+1]
	}
	return Shape{Verb: bound(info.Verb), Resource: bound(root)}
}

// Impersonates reports whether the caller asks to act as someone else.
func (r *Request) Impersonates() bool {
	for name := range r.Header {
		if strings.HasPrefix(name, "Impersonate-") {
			return true
		}
	}
	return false
}

// Upgrades reports whether the client asks to switch protocols.
func (r *Request) Upgrades() bool {
	return len(r.Header["Upgrade"]) > 0
}

// HasOrigin reports whether the answer depends on the apiserver's --cors-allowed-origins.
func (r *Request) HasOrigin() bool { return len(r.Header["Origin"]) > 0 }

// WantsIndentation reports whether the apiserver takes the client for a person, and so indents JSON.
func (r *Request) WantsIndentation() bool {
	agent := r.UserAgent()
	return strings.HasPrefix(agent, "curl") || strings.HasPrefix(agent, "Wget") || strings.HasPrefix(agent, "Mozilla/5.0")
}

// Interactive reports whether the client says that it is a tool which people run and wait for.
func (r *Request) Interactive() bool {
	product, _, _ := strings.Cut(r.UserAgent(), "/")
	switch strings.TrimSuffix(strings.ToLower(product), ".exe") {
	case "kubectl", "oc", "helm", "k9s":
		return true
	}
	return r.Header["Kubectl-Command"] != nil // which kubectl sends under any name
}

// Unbuffered reports whether there is a body that is not in Payload.
func (r *Request) Unbuffered() bool {
	return r.ContentLength != 0 && r.Payload == nil
}

// Repeatable reports whether sending the request twice changes nothing.
func (r *Request) Repeatable() bool {
	if r.Kind == Stream {
		return false // a GET can exec
	}
	return r.Kind == Review || r.Method == http.MethodGet || r.Method == http.MethodHead
}

// Clip bounds a caller's text for a table or a log. It copies, so that the whole
// request line is not kept.
func Clip(text string) string { return strings.Clone(bound(text)) }

// Text makes a caller's bytes fit for a protobuf string.
func Text(raw string) string { return strings.ToValidUTF8(raw, "?") }

func bound(text string) string {
	const most = 256
	return text[:min(len(text), most)]
}
