package usage

import (
	"slices"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// A Count is the requests that met one result.
type Count struct {
	exchange.Result
	Requests               int64
	TotalWait, LongestWait time.Duration
}

// Totals are what a row has gained since it was last drained.
type Totals struct {
	Workload string
	Shape    exchange.Shape
	Level    exchange.Level
	Clients  int
	Storming bool

	Bytes        int64
	Cost, Queued time.Duration
	// Counts has each request once. ObservedRules has what rules that only observe would have refused.
	Counts, ObservedRules []Count
}

func counted(counts []Count, result exchange.Result, wait time.Duration) []Count {
	i := slices.IndexFunc(counts, func(c Count) bool { return c.Result == result })
	if i < 0 {
		i, counts = len(counts), append(counts, Count{Result: result})
	}
	c := &counts[i]
	c.Requests, c.TotalWait, c.LongestWait = c.Requests+1, c.TotalWait+wait, max(c.LongestWait, wait)
	return counts
}

// gains returns the totals to add to. The caller holds the row's mutex.
func (r *row) gains() *Totals {
	if !r.undrained {
		r.undrained = true
		r.table.gainedMu.Lock()
		defer r.table.gainedMu.Unlock()
		r.table.gained = append(r.table.gained, r)
	}
	return &r.gained
}

// Drain returns, and forgets, what has been counted since its last call. An idle row stays in
// the table until then, so the table's bound is that of what waits too.
func (t *Table) Drain() ([]Totals, Light) {
	t.gainedMu.Lock()
	rows := t.gained
	t.gained = nil
	t.gainedMu.Unlock()
	all := make([]Totals, len(rows))
	for i, r := range rows {
		r.mu.Lock()
		all[i], r.gained, r.undrained = r.gained, Totals{}, false
		all[i].Workload, all[i].Shape, all[i].Level = r.workload, r.shape, r.level
		all[i].Clients, all[i].Storming = len(r.clients), r.storming(t.now())
		r.mu.Unlock()
	}
	return all, t.light.drain()
}

// Sample returns a few clients of a row.
func (t *Table) Sample(workload string, shape exchange.Shape, most int) (some []ClientUse) {
	t.mu.RLock()
	r := t.rows[key{workload, shape}]
	t.mu.RUnlock()
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for client, seen := range r.clients {
		if some = append(some, ClientUse{seen.Sender, client, seen.watches}); len(some) == most {
			break
		}
	}
	return some
}
