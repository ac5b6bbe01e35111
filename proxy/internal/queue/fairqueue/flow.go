package fairqueue

import (
	"cmp"
	"container/heap"
	"container/list"
	"time"
)

// maxSpareFlows bounds the finished flows kept to save allocations.
const maxSpareFlows = 1024

// A flow is a level, a workload or a client. The pool's mutex guards it.
type flow struct {
	parent   *flow
	name     string
	share    int
	children map[string]*flow

	held    weight
	open    weight // held or parked
	seats   int64  // that are open
	bytes   int64
	backlog time.Duration // the Work that is queued
	rank    int           // of a client's oldest waiting seat
	queued  int
	charge  time.Duration // seat time per share
	clock   time.Duration // the highest charge at which a child was seated
	turn    uint64        // orders flows that are otherwise equal

	waiting flowHeap  // children with queued requests
	index   int       // position in parent.waiting, while queued > 0
	line    list.List // a client's waiting seats, oldest first
}

func (p *Pool) child(parent *flow, name string) *flow {
	if f, ok := parent.children[name]; ok {
		return f
	}
	var f *flow
	if last := len(p.spare) - 1; last >= 0 {
		f, p.spare = p.spare[last], p.spare[:last]
	} else {
		f = new(flow)
	}
	*f = flow{parent: parent, name: name, share: 1, children: f.children, waiting: f.waiting}
	if parent.children == nil {
		parent.children = map[string]*flow{}
	}
	parent.children[name] = f
	return f
}

// prune forgets an idle client, and then its workload if that is idle too.
func (p *Pool) prune(client *flow) {
	for f := client; f.parent != &p.root && f.open == 0 && f.queued == 0; f = f.parent {
		delete(f.parent.children, f.name)
		if len(p.spare) < maxSpareFlows {
			p.spare = append(p.spare, f)
		}
	}
}

func (p *Pool) enqueue(seat *Seat) {
	seat.place = seat.client.line.PushBack(seat)
	seat.client.rank = seat.client.first().rank
	seat.backlog = seat.need.Work
	p.sequence++
	for f := seat.client; f != &p.root; f = f.parent {
		f.backlog += seat.backlog
		f.queued++
		if f.queued == 1 {
			f.catchUp()
			f.turn = p.sequence
			if f.parent != &p.root { // the few levels need no heap
				heap.Push(&f.parent.waiting, f)
			}
		}
	}
	p.root.queued++
}

func (p *Pool) dequeue(seat *Seat) {
	seat.client.line.Remove(seat.place)
	seat.place = nil
	for f := seat.client; f != &p.root; f = f.parent {
		f.backlog -= seat.backlog
		f.queued--
		if f.queued == 0 && f.parent != &p.root {
			heap.Remove(&f.parent.waiting, f.index)
		}
	}
	p.root.queued--
	if client := seat.client; client.queued > 0 {
		client.rank = client.first().rank
		client.reorder()
	}
}

func (f *flow) catchUp() { f.charge = max(f.charge, f.parent.clock) }

func (f *flow) reorder() {
	if f.queued > 0 && f.parent != nil && f.parent.parent != nil {
		heap.Fix(&f.parent.waiting, f.index)
	}
}

func (f *flow) first() *Seat { return f.line.Front().Value.(*Seat) }

// next returns the seat whose turn it is in a workload, with its need of the moment.
func (f *flow) next() *Seat {
	seat := f.waiting[0].first()
	if seat.renew != nil {
		seat.need = seat.renew()
		seat.weight = weigh(seat.need.Weight)
	}
	return seat
}

// victim picks the seat that an overfull level drops after a request from
// newcomer joined it: the newest of the longest flow.
func (f *flow) victim(newcomer *flow) *Seat {
	workload := f.longest(newcomer.parent)
	if workload != newcomer.parent {
		newcomer = nil
	}
	return workload.longest(newcomer).line.Back().Value.(*Seat)
}

// longest returns the child with the most requests queued. It settles for
// suspect when that is about as long as the average, which spares the search
// on each request of a flood.
func (f *flow) longest(suspect *flow) *flow {
	if suspect != nil && suspect.queued*len(f.waiting) >= f.queued {
		return suspect
	}
	longest := f.waiting[0]
	for _, child := range f.waiting {
		if child.queued > longest.queued {
			longest = child
		}
	}
	return longest
}

// A flowHeap has first the flow that deserves the next seat.
type flowHeap []*flow

func (h flowHeap) Len() int { return len(h) }

func (h flowHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	return cmp.Or(cmp.Compare(a.open, b.open), cmp.Compare(a.rank, b.rank),
		cmp.Compare(a.charge, b.charge), cmp.Compare(a.turn, b.turn)) < 0
}

func (h flowHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *flowHeap) Push(x any) {
	f := x.(*flow)
	f.index = len(*h)
	*h = append(*h, f)
}

func (h *flowHeap) Pop() any {
	last := len(*h) - 1
	f := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return f
}
