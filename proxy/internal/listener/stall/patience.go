package stall

import (
	"context"
	"sync"
	"time"
)

// Longest is how long patience lasts. A reader of 500 bytes a second empties the
// usual socket buffers in that time.
const Longest = 5 * time.Minute

// Patience lets a bounded number of calls outlast their guards' limits.
//
// A slow reader cannot soon be told from one that has stopped. Its kernel makes room
// only once most of a buffer is read, and seawall's then wakes the writer only once
// half of its own has left, so progress shows in lumps of 64 KiB and more.
type Patience struct {
	places int

	mu         sync.Mutex
	taken      int
	byWorkload map[string]int
}

// NewPatience waits for so many calls at once, and for half as many of one workload.
func NewPatience(places int) *Patience {
	return &Patience{places: places, byWorkload: map[string]int{}}
}

func (p *Patience) take(workload string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken >= p.places || 2*p.byWorkload[workload] >= p.places {
		return false
	}
	p.taken++
	p.byWorkload[workload]++
	return true
}

func (p *Patience) leave(workload string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken--
	if p.byWorkload[workload]--; p.byWorkload[workload] == 0 {
		delete(p.byWorkload, workload)
	}
}

// A reprieve is one guard's use of patience. Its methods do nothing on nil.
type reprieve struct {
	patience *Patience
	workload string
	wanted   context.Context
	placed   bool
}

// grant reports whether a call that has been held up for so long may go on.
func (r *reprieve) grant(heldUp time.Duration) bool {
	if r == nil || heldUp >= Longest || r.wanted.Err() != nil {
		return false
	}
	r.placed = r.placed || r.patience.take(r.workload)
	return r.placed
}

func (r *reprieve) end() {
	if r != nil && r.placed {
		r.patience.leave(r.workload)
		r.placed = false
	}
}
