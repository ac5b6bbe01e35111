package admission

import (
	"slices"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

// longestRest keeps one very slow load from idling a seat for minutes.
const longestRest = 10 * time.Second

// rests has the heavy seats that idle to keep a replica to its share. A rest never
// holds up a higher level: the level that earned it makes it up after its next load.
type rests struct {
	mu      sync.Mutex
	resting []*rest
	owed    [exchange.Levels]time.Duration
}

type rest struct {
	seat  *fairqueue.Seat
	level int
	until time.Time
}

// release frees a seat once it has idled for d.
func (r *rests) release(seats *pool.Pool, seat *fairqueue.Seat, level int, d time.Duration) {
	if d <= 0 {
		seat.Release()
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	d, r.owed[level] = min(d+r.owed[level], longestRest), 0
	if _, use := seats.Usage(); slices.ContainsFunc(use[:level], func(higher fairqueue.Usage) bool { return higher.Queued > 0 }) {
		r.owed[level] = d
		seat.Release()
		return
	}
	idle := &rest{seat, level, time.Now().Add(d)}
	r.resting = append(r.resting, idle)
	time.AfterFunc(d, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.end(idle)
	})
}

func (r *rests) end(idle *rest) {
	r.resting = slices.DeleteFunc(r.resting, func(other *rest) bool { return other == idle })
	idle.seat.Release()
}

// takeOver returns a seat that a lower level is idling, or nil.
func (r *rests) takeOver(seats *pool.Pool, claim fairqueue.Claim) *fairqueue.Seat {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.resting, func(idle *rest) bool { return idle.level > claim.Level })
	if i < 0 || !seats.Full() {
		return nil
	}
	idle := r.resting[i]
	seat, _ := seats.Force(claim)
	r.owed[idle.level] += time.Until(idle.until)
	r.end(idle)
	return seat
}
