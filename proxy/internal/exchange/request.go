// Package exchange is the record that the stages of the chain share: what a
// request asks, who asks it, and how it ended. Stages import it and never each
// other.
package exchange

import (
	"context"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/endpoints/request"
)

// DefaultGroup has the upstreams of requests that nothing routes elsewhere.
const DefaultGroup = "default"

// HopHeader marks what a seawall sends upstream. One that receives it answers
// 508, which tells the sender that its upstream leads back to seawall.
const HopHeader = "Seawall-Hop"

// A Handler is the rest of the chain.
type Handler func(http.ResponseWriter, *Request)

// A Request is one client request on its way through the chain. Only the
// goroutine that serves it may touch it.
type Request struct {
	*http.Request

	// Set by parsing.
	Info       *request.RequestInfo
	Kind       Kind
	Source     netip.AddrPort
	Arrived    time.Time
	Connection *Connection
	// Scope is set for resource requests, and the selectors' keys for those on
	// a collection.
	Scope                Scope
	FieldKeys, LabelKeys []string
	// SelectedName is the one name that a field selector leaves, if any.
	SelectedName string
	// Replays says that it is a watch that first returns the collection.
	Replays bool
	// Aggregated says that another server behind the apiserver answers it.
	Aggregated bool
	// Load is nil unless the apiserver itself returns a collection for it.
	Load *Load

	// Set by identification. Caller is shared between requests: read only.
	Caller *Caller
	Client Client
	// Level starts as CallerLevel. A storm or a rule may change it.
	Level, CallerLevel Level

	// Payload is the whole body, once it has been buffered.
	Payload []byte

	// Storming says that it is part of a storm.
	Storming bool
	// Group names the upstreams that it may go to.
	Group string
	// Upstream names the apiserver that has room for it, if that matters.
	Upstream string

	// Observing spares the request every measure; Spared names those it would
	// have met.
	Observing bool
	Spared    []Reason

	// Status is the code sent to the client, or zero if it left first.
	Status int
	// Refusal names why seawall itself refused the request.
	Refusal Reason

	sent      time.Time
	onSend    []func()
	observers []Observer
}

// An Observer sees an upstream's response before the client does, and may wrap
// its body.
type Observer func(*http.Response)

// A Reason is a short, fixed name for a refusal or another measure, fit for a
// metric label.
type Reason string

// Enforce reports whether a stage may take a measure against the request, and
// if not, records that it would have.
func (r *Request) Enforce(measure Reason) bool {
	if r.Observing {
		r.Spared = append(r.Spared, measure)
	}
	return !r.Observing
}

// OnSend has f called just before the request first leaves for an upstream.
func (r *Request) OnSend(f func()) { r.onSend = append(r.onSend, f) }

// Sending records that the request is about to leave.
func (r *Request) Sending() {
	for _, f := range r.onSend {
		f()
	}
	r.sent = time.Now()
}

// Sent returns when the request left.
func (r *Request) Sent() time.Time { return r.sent }

// WrapBody replaces a response's body. That of an upgrade stays writable.
func WrapBody(response *http.Response, wrap func(io.ReadCloser) io.ReadCloser) {
	socket, writable := response.Body.(io.Writer)
	if response.Body = wrap(response.Body); writable {
		response.Body = struct {
			io.ReadCloser
			io.Writer
		}{response.Body, socket}
	}
}

// OnResponse has f called when an upstream's headers arrive.
func (r *Request) OnResponse(f Observer) {
	r.observers = append(r.observers, f)
}

// Responded records an upstream's response and tells the observers.
func (r *Request) Responded(response *http.Response) {
	r.Status = response.StatusCode
	for _, observe := range r.observers {
		observe(response)
	}
}

// WithContext returns a copy that ctx governs and whose outcome is its own.
func (r *Request) WithContext(ctx context.Context) *Request {
	clone := *r
	clone.Request = r.Request.WithContext(ctx)
	clone.observers, clone.onSend = slices.Clone(r.observers), slices.Clone(r.onSend)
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
	return Sender{Caller: r.Caller, Level: r.CallerLevel, UserAgent: r.UserAgent(), Source: r.Source.Addr()}
}

// Cost returns the estimate of the moment. Call it after pricing.
func (r *Request) Cost() time.Duration {
	if r.Load == nil {
		return LightCost
	}
	return r.Load.Cost()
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

// A Kind groups requests that burden an apiserver in the same way.
type Kind uint8

// The kinds of request.
const (
	Read   Kind = iota // one object, or a non-resource path
	Write              // anything that may change state
	List               // a collection
	Watch              // changes to a collection
	Stream             // exec, attach, port-forward, logs and proxied requests
	Review             // a TokenReview or SubjectAccessReview
	Probe              // /healthz, /livez or /readyz

	Kinds = iota
)

func (k Kind) String() string {
	return [Kinds]string{"read", "write", "list", "watch", "stream", "review", "probe"}[k]
}

// Clip bounds a caller's text for a table or a log. It copies, so that the whole
// request line is not kept.
func Clip(text string) string { return strings.Clone(bound(text)) }

func bound(text string) string {
	const most = 256
	return text[:min(len(text), most)]
}
