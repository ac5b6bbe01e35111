// Package cache is a bounded, approximately least-recently-used cache with a
// lifetime per entry, whose reads take no lock and allocate nothing.
//
// Entries are immutable and hang in the chains of a fixed hash table of atomic
// pointers. Writers share one mutex and make each change visible with one
// pointer store. Eviction is CLOCK over the whole cache, apart from the table,
// so a hash collision never evicts anything. No goroutine keeps time: each hit
// reads the system clock, which is half of a read's time in a small cache, and
// the price of exact expiry. Striping the mutex gains under 7% on two cores.
//
// Get returns only a value that, at some instant during the call, was the
// latest one set for its key and was neither removed nor expired.
package cache

import (
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"
)

// A Cache maps keys to values that expire. It is safe for concurrent use.
// Create one with [New].
type Cache[K comparable, V any] struct {
	seed     maphash.Seed
	table    table[K, V]
	clock    clock
	capacity int

	// Keeps the fields that writers change off the readers' cache lines.
	_ [128]byte

	mu    sync.Mutex
	queue queue[K, V]
}

// An entry is one Set. Overwriting a key makes a new entry, so a reader never
// sees one value with another's deadline.
type entry[K comparable, V any] struct {
	hash     uint64
	next     atomic.Pointer[entry[K, V]]
	deadline instant
	used     atomic.Bool // since eviction last passed over it
	key      K
	value    V
	place    *place[K, V]
}

// New returns a cache of at most capacity entries. Its table is allocated at
// once. With a capacity below one, the cache stores nothing.
func New[K comparable, V any](capacity int) *Cache[K, V] {
	return &Cache[K, V]{
		seed:     maphash.MakeSeed(),
		table:    newTable[K, V](capacity),
		clock:    clock{start: time.Now()},
		capacity: capacity,
	}
}

// Get returns the value of key, unless it is absent or expired. A hit does not
// extend the entry's lifetime.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	e := c.table.find(maphash.Comparable(c.seed, key), key)
	if e == nil || c.clock.now() >= e.deadline {
		var zero V
		return zero, false
	}
	// Storing only on change lets cores share a hot entry's cache line.
	if !e.used.Load() {
		e.used.Store(true)
	}
	return e.value, true
}

// Set stores value under key for ttl, evicting another entry if the cache is
// full. A ttl of zero or less removes the key.
func (c *Cache[K, V]) Set(key K, value V, ttl time.Duration) {
	if ttl <= 0 || c.capacity <= 0 {
		c.Delete(key)
		return
	}
	// Read before locking, so that waiting never lengthens a lifetime.
	now := c.clock.now()
	e := &entry[K, V]{
		hash:     maphash.Comparable(c.seed, key),
		deadline: now.add(ttl),
		key:      key,
		value:    value,
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.table.find(e.hash, key); old != nil {
		e.used.Store(true)
		c.queue.replace(old, e)
		c.table.replace(old, e)
		return
	}
	if c.queue.len == c.capacity {
		c.remove(c.queue.victim(now))
	}
	c.queue.push(e)
	c.table.insert(e)
}

// Delete removes key. A Get that starts after Delete returns does not see the
// removed value.
func (c *Cache[K, V]) Delete(key K) {
	hash := maphash.Comparable(c.seed, key)

	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.table.find(hash, key); e != nil {
		c.remove(e)
	}
}

// Clear removes every entry. A Get that starts after Clear returns sees none
// of them.
func (c *Cache[K, V]) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.queue.len > 0 {
		c.remove(c.queue.oldest.entry)
	}
}

// Len returns the number of entries held, including expired ones that have not
// been evicted yet. It never exceeds the capacity.
func (c *Cache[K, V]) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queue.len
}

func (c *Cache[K, V]) remove(e *entry[K, V]) {
	c.table.remove(e)
	c.queue.remove(e)
}
