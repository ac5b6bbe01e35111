package replay

import (
	"container/heap"
	"time"
)

// A schedule is what is due later on the log's clock. The earliest is first.
type schedule []task

type task struct {
	at time.Time
	do func()
}

func (a *schedule) add(at time.Time, do func()) { heap.Push(a, task{at, do}) }
func (a *schedule) take() task                  { return heap.Pop(a).(task) }
func (a schedule) dueBy(moment time.Time) bool  { return len(a) > 0 && !a[0].at.After(moment) }

func (a schedule) Len() int           { return len(a) }
func (a schedule) Less(i, j int) bool { return a[i].at.Before(a[j].at) }
func (a schedule) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *schedule) Push(x any)        { *a = append(*a, x.(task)) }

func (a *schedule) Pop() any {
	last := (*a)[len(*a)-1]
	(*a)[len(*a)-1], *a = task{}, (*a)[:len(*a)-1]
	return last
}
