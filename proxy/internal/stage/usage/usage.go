// Package usage counts what each workload asks of each shape, for "seawall top"
// and for previews.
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

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	sightingsPerRow    = 8
	maxRowsPerWorkload = 256
	// Each row has a few regardless, so that no workload is missing from a preview.
	freeSightings = 2
	sweepInterval = 5 * time.Second

	otherWorkloads = "(other workloads)"
	unidentified   = "(unidentified)"
)

var otherShapes = exchange.Shape{Verb: "(other", Resource: "shapes)"}

type key struct {
	workload string
	shape    exchange.Shape
}

// room is how many more the table may hold.
type room struct{ sightings, questions atomic.Int64 }

// A Table is the stage that counts.
type Table struct {
	maxRows int
	room    room

	mu         sync.RWMutex
	rows       map[key]*row
	byWorkload map[string]int
}

// New returns an empty table.
func New(maxSightings int) *Table {
	t := &Table{maxRows: maxSightings / sightingsPerRow, rows: map[key]*row{}, byWorkload: map[string]int{}}
	t.room.sightings.Store(int64(maxSightings))
	t.room.questions.Store(int64(maxSightings / sightingsPerQuestion))
	return t
}

// Wrap puts the stage before next.
func (t *Table) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		r, seen := t.arrive(req)
		defer r.leave(req, seen, &t.room)
		req.Tally = r
		if req.Kind == exchange.Watch {
			req.OnEvents(r.addEvents)
			defer r.followMirror(req)()
		} else {
			defer func() { r.countMirror(req.Mirror, 1, 0) }()
		}
		next(w, req)
	}
}

// Unidentified counts a request that is being refused before its caller is known.
func (t *Table) Unidentified(req *exchange.Request) {
	stranger := *req
	stranger.Caller, stranger.CallerLevel, stranger.Load = exchange.Nobody, exchange.Lowest, nil
	stranger.Client = exchange.Client{Workload: unidentified, Name: req.Source.Addr().String(), ByAddress: true}
	r, seen := t.arrive(&stranger)
	stranger.Refusal, req.Tally = unidentified, r
	r.leave(&stranger, seen, &t.room)
}

// arrive holds the table's lock until the row is in use, so no sweep takes it.
func (t *Table) arrive(req *exchange.Request) (*row, *sighting) {
	k := key{req.Client.Workload, req.Shape()}
	t.mu.RLock()
	if r := t.rows[k]; r != nil {
		defer t.mu.RUnlock()
		return r, r.arrive(req, &t.room)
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
		r = &row{clients: map[exchange.Client]*sighting{}}
		t.rows[k] = r
		t.byWorkload[k.workload]++
	}
	return r, r.arrive(req, &t.room)
}

// Run forgets idle clients and rows until ctx ends.
func (t *Table) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) {
		for k, r := range t.snapshot() {
			r.sweep(&t.room)
			if r.idle() {
				t.remove(k, r)
			}
		}
	}, sweepInterval)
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
	Storming                        bool
	// Mirror is nil unless the mirror has lately seen its requests.
	Mirror map[exchange.Reason]MirrorUse
}

// Rows returns every row, in no order.
func (t *Table) Rows() (rows []Row) {
	for k, r := range t.snapshot() {
		rows = append(rows, r.report(k))
	}
	return rows
}

// A Sighting is a client as it was last seen in one row.
type Sighting struct {
	exchange.Sender
	Client  exchange.Client
	Watches int
}

// Sightings returns the clients of every row, so one may come more than once.
func (t *Table) Sightings() (all []Sighting) {
	for _, r := range t.snapshot() {
		r.mu.Lock()
		for client, seen := range r.clients {
			all = append(all, Sighting{seen.Sender, client, seen.watches})
		}
		r.mu.Unlock()
	}
	return all
}
