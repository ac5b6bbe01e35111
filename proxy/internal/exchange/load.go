package exchange

import (
	"strings"
	"sync"
	"time"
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

	// Set by pricing. Cost returns the estimate of the moment, which may change
	// while the request waits. Grew is told the size so far, each time that doubles.
	Cost func() time.Duration
	Grew func(bytes int64)
	// Likely is less cautious than Cost while none like it has been measured.
	Likely func() (_ time.Duration, unmeasured bool)

	// Set by the storm guard, if it tracks the client. Fleet is whose turn it takes. Storm says, on any
	// goroutine, whether that is named a storm by now, and whether this client is part of its repeats.
	Fleet string
	Storm func() (named, repeats bool)

	once      sync.Once
	listeners []func(Delivery)
}

// Heavy reports whether the load is estimated to cost far more than a GET.
func (l *Load) Heavy() bool { return l.Cost() >= HeavyCost }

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
func (l *Load) OnDelivered(f func(Delivery)) { l.listeners = append(l.listeners, f) }

// Delivered tells the listeners. Only the first call counts.
func (l *Load) Delivered(d Delivery) {
	l.once.Do(func() {
		for _, listen := range l.listeners {
			listen(d)
		}
		l.listeners = nil // an open watch would keep them
	})
}
