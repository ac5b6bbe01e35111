package exchange

import (
	"strings"
	"sync"
	"sync/atomic"

	"seawall.dev/seawall/internal/remedy"
)

// A Shape is what a request asks, without who asks or for which values.
type Shape struct {
	// Outside the resource APIs, Resource is the path's first segment.
	Verb, Group, Resource, Subresource string
	Scope                              Scope
	// Selectors has the keys and operators, sorted.
	Selectors string
	// PageSize is the limit that takes effect, rounded up to a power of two.
	// Zero means the whole collection.
	PageSize int64
}

func (s Shape) String() string {
	text := s.Verb + " " + strings.TrimSuffix(s.Resource+"."+s.Group, ".")
	if s.Subresource != "" {
		text += "/" + s.Subresource
	}
	if s.Verb == "list" || s.Verb == "watch" || s.Verb == "deletecollection" {
		text += ", " + s.Scope.String() + " scope"
	}
	if s.Selectors != "" {
		text += ", by " + s.Selectors
	}
	if s.PageSize > 0 {
		text += ", paged"
	}
	return Text(text)
}

// Remedy says what the owner of a client that asks this too much should change. It takes whether
// there are many such clients.
func (s Shape) Remedy(fleet bool) string {
	asked := remedy.Request{Verb: s.Verb, Group: s.Group, Resource: s.Resource, HasSelector: s.Selectors != "", Fleet: fleet}
	if s.Verb == "list" || s.Verb == "watch" {
		asked.Scope = s.Scope.String()
	}
	return remedy.For(asked)
}

// Clone returns a copy that shares no memory with a request.
func (s Shape) Clone() Shape {
	for _, text := range []*string{&s.Verb, &s.Group, &s.Resource, &s.Subresource} {
		*text = Clip(*text)
	}
	return s
}

// A Scope is how much of a collection a request spans.
type Scope uint8

// The scopes, widest first.
const (
	ClusterScope Scope = iota
	NamespaceScope
	NodeScope
	ObjectScope
)

func (s Scope) String() string { return [...]string{"cluster", "namespace", "node", "object"}[s] }

// A Rank orders one workload's waiting loads, so that what can finish does.
type Rank uint8

// The ranks, first served first.
const (
	Continuation Rank = iota
	FirstLoad
	Repeat
)

// A Load is a request that returns a collection: a LIST, or a watch that first
// replays one.
type Load struct {
	// Set by parsing.
	Shape Shape
	Rank  Rank
	// Consistent says that it asks for the very latest state.
	Consistent bool
	// Pinned says that it asks for one past state, which may be only in etcd.
	Pinned bool
	// EndsWithBookmark says that the apiserver will mark the end of the replay.
	EndsWithBookmark bool

	// Set by the storm guard, if it tracks the client. Fleet is whose turn it takes, and Verdict that on
	// the client's fleet. Repeats says that the client has asked often enough to be part of its storm.
	Fleet   string
	Verdict *Verdict
	Repeats bool

	once        sync.Once
	onGrown     []func(bytes int64)
	onDelivered []func(Delivery)
}

// A Verdict is the latest judgement of a fleet. Its loads share it, since they may wait for longer
// than a storm takes to be named.
type Verdict struct {
	// Repeats says that the storm's clients have asked again.
	Storm, Repeats atomic.Bool
}

// OnGrown has f called with the size so far, each time that has doubled.
func (l *Load) OnGrown(f func(bytes int64)) { l.onGrown = append(l.onGrown, f) }

// Grown tells the listeners.
func (l *Load) Grown(bytes int64) {
	for _, listen := range l.onGrown {
		listen(bytes)
	}
}

// A Delivery is how a collection came through, after a 2xx.
type Delivery struct {
	Complete bool
	// FromMemory says that seawall itself answered, so nothing was measured.
	FromMemory bool
	// Bytes is the size before compression.
	Bytes int64
}

// OnDelivered has f called, on any goroutine, when the collection has come
// through or broken off. Call it before the request is forwarded.
func (l *Load) OnDelivered(f func(Delivery)) { l.onDelivered = append(l.onDelivered, f) }

// Delivered tells the listeners. Only the first call counts.
func (l *Load) Delivered(d Delivery) {
	l.once.Do(func() {
		for _, listen := range l.onDelivered {
			listen(d)
		}
		l.onDelivered = nil // an open watch would keep them
	})
}
