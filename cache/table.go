package cache

import (
	"math/bits"
	"sync/atomic"
)

// A table is a chained hash table of fixed size. Any number of goroutines may
// call find while one calls the other methods.
//
// An unlinked entry keeps its next pointer and is never reused, so a reader
// standing on it still reaches the rest of its chain.
type table[K comparable, V any] []atomic.Pointer[entry[K, V]]

// newTable rounds up to a power of two and then quadruples, so that most hits
// are first in their chain.
func newTable[K comparable, V any](capacity int) table[K, V] {
	return make(table[K, V], 4<<bits.Len(uint(max(capacity, 1)-1)))
}

func (t table[K, V]) chain(hash uint64) *atomic.Pointer[entry[K, V]] {
	return &t[hash&uint64(len(t)-1)]
}

func (t table[K, V]) find(hash uint64, key K) *entry[K, V] {
	for e := t.chain(hash).Load(); e != nil; e = e.next.Load() {
		if e.hash == hash && e.key == key {
			return e
		}
	}
	return nil
}

// insert appends, because entries that have survived eviction are read most.
func (t table[K, V]) insert(e *entry[K, V]) {
	t.link(e.hash, nil).Store(e)
}

// replace swaps in one store, so a reader never finds the key absent.
func (t table[K, V]) replace(old, e *entry[K, V]) {
	e.next.Store(old.next.Load())
	t.link(old.hash, old).Store(e)
}

func (t table[K, V]) remove(e *entry[K, V]) {
	t.link(e.hash, e).Store(e.next.Load())
}

// link returns the pointer to e, or the end of the chain if e is nil. It
// compares entries rather than keys, since NaN does not equal itself.
func (t table[K, V]) link(hash uint64, e *entry[K, V]) *atomic.Pointer[entry[K, V]] {
	link := t.chain(hash)
	for link.Load() != e {
		link = &link.Load().next
	}
	return link
}
