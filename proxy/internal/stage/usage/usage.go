// Package usage counts what each workload asks of each shape, for "seawall top",
// previews and history.
//
// A request counts when it arrives, so an offender shows even while nothing is
// answered. Past the table's bounds, rows merge and clients go uncounted.
package usage

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	clientUsesPerRow   = 8
	maxRowsPerWorkload = 256
	// Each row has a few regardless, so that no workload is missing from a preview.
	freeClientUses = 2
	// SweepInterval is how often Sweep is due.
	SweepInterval = 5 * time.Second

	otherWorkloads = "(other workloads)"
	unidentified   = "(unidentified)"
)

var otherShapes = exchange.Shape{Verb: "(other", Resource: "shapes)"}

type key struct {
	workload string
	shape    exchange.Shape
}

// room is how many more the table may hold.
type room struct{ clientUses, questions atomic.Int64 }

// A Table is the stage that counts.
type Table struct {
	maxRows int
	room    room
	now     exchange.Clock
	light   lightCounts
	loads   *cache.Cache[uint64, lastLoad]

	// gained has the rows to drain. Its mutex is taken last.
	gainedMu sync.Mutex
	gained   []*row

	mu         sync.RWMutex
	rows       map[key]*row
	byWorkload map[string]int
}

// New returns an empty table.
func New(maxClientUses int, now exchange.Clock) *Table {
	t := &Table{maxRows: maxClientUses / clientUsesPerRow, now: now, loads: cache.New[uint64, lastLoad](maxClientUses), rows: map[key]*row{}, byWorkload: map[string]int{}}
	t.room.clientUses.Store(int64(maxClientUses))
	t.room.questions.Store(int64(maxClientUses / clientUsesPerQuestion))
	return t
}

// Wrap puts the stage before next.
func (t *Table) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.Unidentified {
			t.serveUnnamed(w, req, next)
			return
		}
		call, whole := t.Begin(req), false
		if r := call.row; req.Kind == exchange.Watch {
			leaveMirror := r.followMirror(req)
			defer req.Finally(func() {
				leaveMirror()
				call.End(true) // it settled when it was answered, if it was
			})
		} else {
			defer func() { // an answer that breaks off ends in a panic
				r.countMirror(req.Mirror, 1, 0)
				call.End(whole)
			}()
		}
		next(w, req)
		whole = true
	}
}

// arrive holds the table's lock until the row is in use, so no sweep takes it.
func (t *Table) arrive(req *exchange.Request) (*row, *clientUse) {
	k := key{req.Client.Workload, req.Shape()}
	t.mu.RLock()
	if r := t.rows[k]; r != nil {
		defer t.mu.RUnlock()
		return r, r.arrive(req)
	}
	t.mu.RUnlock()

	t.mu.Lock()
	defer t.mu.Unlock()
	switch known := t.byWorkload[k.workload]; {
	case t.rows[k] != nil:
	case len(t.rows) >= t.maxRows && known == 0:
		k = key{otherWorkloads, otherShapes}
	case len(t.rows) >= t.maxRows, known >= maxRowsPerWorkload:
		k.shape = otherShapes
	}
	r := t.rows[k]
	if r == nil {
		k.shape = k.shape.Clone()
		r = &row{key: k, table: t, clients: map[exchange.Client]*clientUse{}}
		t.rows[k] = r
		t.byWorkload[k.workload]++
	}
	return r, r.arrive(req)
}

// Run sweeps until ctx ends.
func (t *Table) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) { t.Sweep() }, SweepInterval)
}

// Sweep forgets idle clients and rows. It is for a clock that Run cannot follow.
func (t *Table) Sweep() {
	for k, r := range t.snapshot() {
		if r.sweep(); r.idle() {
			t.remove(k, r)
		}
	}
}

func (t *Table) remove(k key, r *row) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.idle() {
		delete(t.rows, k)
		t.byWorkload[k.workload]--
		if t.byWorkload[k.workload] == 0 {
			delete(t.byWorkload, k.workload)
		}
	}
}

func (t *Table) snapshot() map[key]*row {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return maps.Clone(t.rows)
}

// A Row is one workload's use of one shape.
type Row struct {
	Workload         string
	Shape            exchange.Shape
	Level            exchange.Level
	Clients, Watches int
	// Each of these is per second, and Cost is in seconds.
	Cost, Requests, Refusals, Bytes float64
	WouldDelay, WouldRefuse         float64
	Written, Errors                 float64
	Storming                        bool
	// Mirror is nil unless the mirror has lately seen its requests.
	Mirror map[exchange.Reason]MirrorUse
}

// Rows returns every row, in no order.
func (t *Table) Rows() (rows []Row) {
	for _, r := range t.snapshot() {
		rows = append(rows, r.report())
	}
	return rows
}

// A ClientUse is a client as it was last seen in one row.
type ClientUse struct {
	exchange.Sender
	Client  exchange.Client
	Watches int
}

// ClientUses returns the clients of every row, so one may come more than once.
func (t *Table) ClientUses() (all []ClientUse) {
	for _, r := range t.snapshot() {
		r.mu.Lock()
		for client, seen := range r.clients {
			all = append(all, ClientUse{seen.Sender, client, seen.watches})
		}
		r.mu.Unlock()
	}
	return all
}
