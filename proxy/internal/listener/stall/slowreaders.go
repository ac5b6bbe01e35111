package stall

import (
	"context"
	"sync"
	"time"
)

// Longest is how long a slow reader is waited for. A reader of 500 bytes a second empties the
// usual socket buffers in that time.
const Longest = 5 * time.Minute

// SlowReaders lets a bounded number of calls outlast their guards' limits.
//
// A slow reader cannot soon be told from one that has stopped. Its kernel makes room
// only once most of a buffer is read, and seawall's then wakes the writer only once
// half of its own has left, so progress shows in lumps of 64 KiB and more.
type SlowReaders struct {
	places int

	mu         sync.Mutex
	taken      int
	byWorkload map[string]int
}

// NewSlowReaders waits for so many calls at once, and for half as many of one workload.
func NewSlowReaders(places int) *SlowReaders {
	return &SlowReaders{places: places, byWorkload: map[string]int{}}
}

func (p *SlowReaders) take(workload string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken >= p.places || 2*p.byWorkload[workload] >= p.places {
		return false
	}
	p.taken++
	p.byWorkload[workload]++
	return true
}

func (p *SlowReaders) leave(workload string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken--
	if p.byWorkload[workload]--; p.byWorkload[workload] == 0 {
		delete(p.byWorkload, workload)
	}
}

// An extension is one guard's place among the slow readers. Its methods do nothing on nil.
type extension struct {
	slowReaders *SlowReaders
	workload    string
	wanted      context.Context
	placed      bool
}

// grant reports whether a call that has been held up for so long may go on.
func (r *extension) grant(heldUp time.Duration) bool {
	if r == nil || heldUp >= Longest || r.wanted.Err() != nil {
		return false
	}
	r.placed = r.placed || r.slowReaders.take(r.workload)
	return r.placed
}

func (r *extension) end() {
	if r != nil && r.placed {
		r.slowReaders.leave(r.workload)
		r.placed = false
	}
}
