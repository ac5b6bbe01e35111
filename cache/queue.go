package cache

// A queue is the ring that CLOCK sweeps, oldest entry first. Only the holder
// of the cache's mutex may use it.
type queue[K comparable, V any] struct {
	oldest *place[K, V]
	len    int
}

// A place is an entry's position in the queue. It is a separate object so that
// relinking does not dirty the cache lines of entries being read.
type place[K comparable, V any] struct {
	entry      *entry[K, V]
	prev, next *place[K, V]
}

func (q *queue[K, V]) push(e *entry[K, V]) {
	p := &place[K, V]{entry: e}
	e.place = p
	if q.oldest == nil {
		p.prev, p.next = p, p
		q.oldest = p
	} else {
		p.prev, p.next = q.oldest.prev, q.oldest
		p.prev.next, p.next.prev = p, p
	}
	q.len++
}

func (q *queue[K, V]) replace(old, e *entry[K, V]) {
	e.place = old.place
	e.place.entry = e
}

func (q *queue[K, V]) remove(e *entry[K, V]) {
	p := e.place
	p.prev.next, p.next.prev = p.next, p.prev
	q.len--
	if q.len == 0 {
		q.oldest = nil
	} else if q.oldest == p {
		q.oldest = p.next
	}
}

// victim returns the oldest entry that is expired or unused; those it passes
// over become the newest. It stops after one lap, because readers could
// otherwise keep it going forever.
func (q *queue[K, V]) victim(now instant) *entry[K, V] {
	for range q.len {
		e := q.oldest.entry
		if now >= e.deadline || !e.used.Load() {
			break
		}
		e.used.Store(false)
		q.oldest = q.oldest.next
	}
	return q.oldest.entry
}
