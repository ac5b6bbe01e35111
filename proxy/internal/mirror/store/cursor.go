package store

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/watch"

	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

// Why a cursor has ended.
var (
	ErrBehind = errors.New("the watcher has fallen behind the ring")
	ErrClosed = errors.New("the copy is closed")
)

// batchSize bounds what a watcher keeps alive while its client reads.
const batchSize = 64

// A topic is the changes that can concern some watchers, so that a change of one node's
// pod does not wake those of all the others.
type topic struct {
	// cursors are counted by class.
	cursors map[string]int
	// next is nil while no cursor waits.
	next    *signal
	waiting []*Cursor
}

// A topicKey names one value of one field. The zero key is for all changes.
type topicKey struct{ field, value string }

// A signal tells of a topic's first change since it was made.
type signal struct {
	// number is that of the change, or negative until it comes.
	number int64
}

func topicOf(selector Selector) topicKey {
	for _, field := range [...]string{NameField, NodeField} {
		if value, exact := selector.Fields.RequiresExactMatch(field); exact {
			return topicKey{field, value}
		}
	}
	if selector.Namespace != "" {
		return topicKey{NamespaceField, selector.Namespace}
	}
	return topicKey{}
}

func (s *Store) wake(c *change, number int64) {
	for _, o := range [...]*wire.Object{c.old, c.updated} {
		if o == nil {
			continue
		}
		for _, key := range [...]topicKey{{}, {NameField, o.Name()}, {NodeField, o.Node}, {NamespaceField, o.Namespace()}} {
			s.topics[key].fire(number)
		}
	}
}

func (t *topic) fire(number int64) {
	if t != nil && t.next != nil {
		t.next.number = number
		for _, c := range t.waiting {
			c.wake()
		}
		clear(t.waiting)
		t.next, t.waiting = nil, t.waiting[:0]
	}
}

// A Cursor is one watcher's position. Only one goroutine may use it.
type Cursor struct {
	store    *Store
	selector Selector
	class    string
	key      topicKey
	topic    *topic
	// next is the number of its next change, unless it awaits a signal.
	next    int64
	awaited *signal
	// While that has not come, the cursor has a place among its topic's waiting.
	place int
	wake  func()
	// since may be ahead of the store.
	since, reached int64
}

// Watch returns a cursor for the changes after a revision, or nil if the ring has lost
// some of them. class says whom WokenTogether counts. Close it.
func (s *Store) Watch(selector Selector, since int64, class string) *Cursor {
	s.mu.Lock()
	defer s.mu.Unlock()
	if since < s.oldestKnown() || s.closed {
		return nil
	}
	c := &Cursor{store: s, selector: selector, class: class, key: topicOf(selector), next: s.first + int64(s.changesUpTo(since)), since: since, reached: since}
	if c.topic = s.topics[c.key]; c.topic == nil {
		c.topic = &topic{cursors: map[string]int{}}
		s.topics[c.key] = c.topic
	}
	c.topic.cursors[class]++
	return c
}

// Close forgets the cursor.
func (c *Cursor) Close() {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	c.stopWaiting()
	if c.topic.cursors[c.class]--; c.topic.cursors[c.class] == 0 {
		delete(c.topic.cursors, c.class)
	}
	if len(c.topic.cursors) == 0 {
		delete(c.store.topics, c.key)
	}
}

// WokenTogether counts the cursors of its class that are woken together with it.
func (c *Cursor) WokenTogether() int {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	return c.topic.cursors[c.class]
}

// Reached returns the revision up to which Next has returned every event.
func (c *Cursor) Reached() int64 {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	if c.awaited != nil && c.awaited.number < 0 {
		c.reached = max(c.reached, c.store.latest.Revision)
	}
	return c.reached
}

// Next returns the next few events. If they are the last for now, wake is called when there may be
// more. It must not wait, or use the store.
func (c *Cursor) Next(wake func()) (events []wire.Event, last bool, err error) {
	for len(events) < batchSize && !last && err == nil {
		var changes []*change
		changes, last, err = c.take(wake)
		for _, change := range changes {
			if event, concerned := change.seenBy(c.selector); concerned && change.after.Revision > c.since {
				events = append(events, event)
			}
			c.reached = max(c.reached, change.after.Revision)
		}
	}
	return events, last, err
}

func (c *Cursor) take(wake func()) (_ []*change, last bool, _ error) {
	s := c.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.awaited != nil { // the changes that it slept through were of other topics
		if c.next = c.awaited.number; c.next < 0 {
			c.next = s.end()
		}
		c.stopWaiting()
	}
	switch {
	case s.closed:
		return nil, false, ErrClosed
	case c.next < s.first:
		return nil, false, ErrBehind
	case c.next < s.end():
		changes := slices.Clone(s.ring[c.next-s.first : min(c.next+batchSize, s.end())-s.first])
		c.next += int64(len(changes))
		return changes, false, nil
	}
	if c.topic.next == nil {
		c.topic.next = &signal{number: -1}
	}
	c.awaited, c.reached = c.topic.next, max(c.reached, s.latest.Revision)
	c.place, c.wake, c.topic.waiting = len(c.topic.waiting), wake, append(c.topic.waiting, c)
	return nil, true, nil
}

func (c *Cursor) stopWaiting() {
	if t := c.topic; c.awaited != nil && c.awaited.number < 0 {
		last := len(t.waiting) - 1
		t.waiting[c.place] = t.waiting[last]
		t.waiting[c.place].place = c.place
		t.waiting = slices.Delete(t.waiting, last, last+1)
	}
	c.awaited = nil
}

// seenBy tells a change as the apiserver does: to a watcher, an object that starts to
// match is added, and one that stops is deleted.
func (c *change) seenBy(selector Selector) (_ wire.Event, concerned bool) {
	switch matched, matches := selector.Matches(c.old), selector.Matches(c.updated); {
	case matched && matches:
		return wire.Event{Type: watch.Modified, Object: c.updated}, true
	case matches:
		return wire.Event{Type: watch.Added, Object: c.updated}, true
	case matched:
		return wire.Event{Type: watch.Deleted, Object: c.departed()}, true
	default:
		return wire.Event{}, false
	}
}
