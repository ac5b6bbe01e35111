package replay

import (
	"container/heap"
	"time"
)

// An agenda is what is due later on the log's clock. The earliest is first.
type agenda []task

type task struct {
	at time.Time
	do func()
}

func (a *agenda) add(at time.Time, do func()) { heap.Push(a, task{at, do}) }
func (a *agenda) take() task                  { return heap.Pop(a).(task) }
func (a agenda) dueBy(moment time.Time) bool  { return len(a) > 0 && !a[0].at.After(moment) }

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].at.Before(a[j].at) }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)        { *a = append(*a, x.(task)) }

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	(*a)[len(*a)-1], *a = task{}, (*a)[:len(*a)-1]
	return last
}
