package usage

import (
	"maps"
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
	// These say how some of its clients' pods are named.
	DaemonSetPods, DeploymentPods bool

	// Written are bytes that were stored, and Errors the apiserver's 5xx.
	Bytes, Written, Errors int64
	Cost, Queued           time.Duration
	// EventCost is the part of Cost that is its watches' events.
	EventCost time.Duration
	Repeats   Repeats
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
		all[i].DaemonSetPods, all[i].DeploymentPods = r.daemonSetPods, r.deploymentPods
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

// Compare returns the callers of the few clients that came first to a row's storm, and of a few others of
// its workload that are not in the row at all.
func (t *Table) Compare(workload string, shape exchange.Shape, most int) (storming, others []*exchange.Caller) {
	rows := t.snapshot()
	r := rows[key{workload, shape}]
	if r == nil {
		return nil, nil
	}
	r.mu.Lock()
	known := maps.Clone(r.clients)
	for _, seen := range slices.SortedFunc(maps.Values(known), func(a, b *clientUse) int { return a.first.Compare(b.first) }) {
		if len(storming) < most && t.now().Sub(seen.stormed) < clientMemory {
			storming = append(storming, seen.Caller)
		}
	}
	r.mu.Unlock()
	for k, other := range rows {
		if k.workload != workload {
			continue
		}
		other.mu.Lock()
		for client, seen := range other.clients {
			if len(others) < most && known[client] == nil {
				others, known[client] = append(others, seen.Caller), seen
			}
		}
		other.mu.Unlock()
	}
	return storming, others
}
