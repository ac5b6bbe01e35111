// Package store holds one resource: its objects in etcd's order, and a ring of its recent
// changes, each with the snapshot that followed it.
//
// Readers hold up nobody. A snapshot never changes, and a watcher is only a position in
// the ring, which moves on without it.
package store

import (
	"fmt"
	"sort"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

const (
	// LeastRingBytes is what any ring may keep alive. An eighth of the objects' bytes is added: for 150,000
	// pods, over a minute of 100 changes a second, which is about what the watch cache keeps.
	LeastRingBytes = 4 << 20
	// changeBytes is about what a change takes itself, with the tree nodes that it copied, and
	// labelChangeBytes what each label that comes or goes adds.
	changeBytes, labelChangeBytes = 3 << 10, 1 << 10
	// pastFor is how long a state can be read once it has changed. Etcd keeps it at least as long,
	// and after that it is not for a new reader to see.
	pastFor = 5 * time.Minute
)

// A Store has one writer, and any number of readers.
type Store struct {
	kind *wire.Kind
	// Only the writer touches draft.
	draft Snapshot

	mu sync.Mutex
	// oldest is the state before the ring's first change, whose number is first.
	oldest, latest                     Snapshot
	ring                               []*change
	first                              int64
	objectBytes, indexBytes, ringBytes int64
	// No new reader is given a revision before forgotten.
	forgotten int64
	topics    map[topicKey]*topic
	closed    bool
}

type change struct {
	// old is nil for an object that came, and updated for one that went.
	old, updated *wire.Object
	// departed is for watchers whose selectors only old matches.
	departed func() *wire.Object
	after    Snapshot
	bytes    int64
	came     time.Time
}

// New returns a store that is to be given Load and then Begin, before any reader has it.
func New(kind *wire.Kind) *Store {
	return &Store{kind: kind, draft: emptySnapshot(kind), topics: map[topicKey]*topic{}}
}

// Load adds one of the first objects.
func (s *Store) Load(o *wire.Object) {
	s.draft.replace(nil, o)
	s.objectBytes += o.Memory()
	s.indexBytes = labelledBytes * int64(s.draft.byLabel.Len())
}

// Begin says at which revision the first objects were.
func (s *Store) Begin(revision int64) {
	s.draft.Revision = revision
	s.oldest = s.draft.freeze()
	s.latest = s.oldest
}

// Apply takes the next event. An error means that the store and the apiserver differ.
func (s *Store) Apply(event wire.Event) error {
	o := event.Object
	if event.Type == watch.Bookmark {
		s.Advance(o.Revision)
		return nil
	}
	c := &change{old: s.draft.Get(o.Key), updated: o, bytes: changeBytes, came: time.Now()}
	switch {
	case o.Revision < s.draft.Revision:
		return fmt.Errorf("an event of revision %d came after %d", o.Revision, s.draft.Revision)
	case event.Type == watch.Added && c.old == nil:
	case event.Type == watch.Modified && c.old != nil:
		c.departed = sync.OnceValue(func() *wire.Object { return s.kind.At(c.old, o.Revision) })
		if c.old.Labels != o.Labels || c.old.Node != o.Node || c.old.Phase != o.Phase {
			c.bytes += c.old.Memory()
		}
	case event.Type == watch.Deleted && c.old != nil:
		c.updated, c.departed = nil, func() *wire.Object { return o }
		c.bytes += o.Memory()
	default:
		return fmt.Errorf("the event %.20q of revision %d does not fit what came before", event.Type, o.Revision)
	}
	c.bytes += labelChangeBytes * int64(s.draft.replace(c.old, c.updated))
	s.draft.Revision = o.Revision
	c.after = s.draft.freeze()
	s.publish(c)
	return nil
}

func (s *Store) publish(c *change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.old != nil {
		c.bytes += c.old.Memory()
		s.objectBytes -= c.old.Memory()
	}
	if c.updated != nil {
		s.objectBytes += c.updated.Memory()
	}
	s.indexBytes = labelledBytes * int64(c.after.byLabel.Len())
	s.wake(c, s.end())
	s.ring, s.latest = append(s.ring, c), c.after
	for s.ringBytes += c.bytes; s.ringBytes > s.ringLimit() && len(s.ring) > 1; s.first++ {
		s.oldest, s.ringBytes = s.ring[0].after, s.ringBytes-s.ring[0].bytes
		s.ring[0], s.ring = nil, s.ring[1:]
	}
}

// end returns the number of the next change.
func (s *Store) end() int64 { return s.first + int64(len(s.ring)) }

func (s *Store) ringLimit() int64 { return LeastRingBytes + s.objectBytes/8 }

// Advance notes that nothing has changed up to revision.
func (s *Store) Advance(revision int64) {
	s.draft.Revision = max(s.draft.Revision, revision)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.latest.Revision = s.draft.Revision
}

// Memory returns the bytes that it takes, and those that it would with a full ring.
func (s *Store) Memory() (taken, reserved int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := s.objectBytes + s.indexBytes
	return held + s.ringBytes, held + s.ringLimit()
}

// Latest returns the present state.
func (s *Store) Latest() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

// Oldest returns the first revision that At and Watch take.
func (s *Store) Oldest() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.oldestKnown()
}

func (s *Store) oldestKnown() int64 { return max(s.oldest.Revision, s.forgotten) }

// ForgetPast makes the present revision the oldest. Open cursors go on.
func (s *Store) ForgetPast() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forgotten = s.latest.Revision
}

// At returns the state at a revision, if the ring spans it.
func (s *Store) At(revision int64) (_ Snapshot, held bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, n := s.oldest, s.changesUpTo(revision)
	if n < len(s.ring) && time.Since(s.ring[n].came) > pastFor {
		return Snapshot{}, false
	}
	if n > 0 {
		state = s.ring[n-1].after
	}
	state.Revision = revision
	return state, s.oldestKnown() <= revision && revision <= s.latest.Revision
}

func (s *Store) changesUpTo(revision int64) int {
	return sort.Search(len(s.ring), func(i int) bool { return s.ring[i].after.Revision > revision })
}

// Close ends every cursor.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, t := range s.topics {
		t.fire(s.end())
	}
}
