// Package window bounds the work that a group of apiservers is given, and never its waiting.
//
// An apiserver shares its cores among the requests that are working. A light request is
// therefore delayed by the work of the others, but by none of them for longer than it runs
// itself, and not at all by one that waits for a webhook or for etcd. The law follows from that.
//
//  1. Price. A request's price is the CPU time that it will take, from what can be counted: bytes,
//     objects and watchers. Elapsed time includes waiting, so it is no price.
//  2. Weight. With C cores and C×D of work in flight, all of it is done within the allowed delay D.
//     So a request weighs price/D cores, and at most the one core that it can use.
//  3. Window. A request goes in while the weight in flight is under the window, or if its level and
//     workload stay within their fair share of it. Otherwise it waits for its fair turn.
//  4. Leaving. A request weighs until the apiserver has finished it, even if its client has gone.
//     The events that a write causes weigh after it.
//  5. Waiting. A request that is unanswered after ten times its price of calm is waiting for
//     something, and weighs nothing. It weighs again when the calm ends, since its price may have
//     been wrong instead. So a webhook that calls back cannot deadlock, and needs no pool of its own.
//  6. Feedback. Prices are rough, so seawall times a small read of its own, which the apiserver
//     answers from memory. One that is late by D halves the window and ends the calm. Otherwise
//     the window grows while requests wait, up to three quarters of the cores.
//  7. Memory. An answer that waits still holds the apiserver's memory, so their bytes have a bound too.
//     So has the number of one workload's open requests, which hold seawall's.
//
// Replicas that are busy take equal parts of the window, and each obeys its own feedback.
package window

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
)

const (
	// With less than waitingAfter, a LIST that shares its core is taken to wait, and another slips in.
	waitingAfter = 10
	// bytesPerCore is an eighth of what a control-plane machine with 4 GiB for each core has.
	bytesPerCore = 512 << 20
)

// Config sets up a Window.
type Config struct {
	// Name is that of its pool in the metrics.
	Name string
	// FirstLoadDelay is allowed to a client's first loads. They end by themselves, and a lease has
	// seconds to spare.
	AllowedDelay, FirstLoadDelay time.Duration
	Queue                        pool.Queue
	// Cores are assumed until there is an upstream, as in a replay. Zero means two.
	Cores int
	Now   exchange.Clock
}

// A Window is the pool of one group of apiservers, whose seats are cores.
type Window struct {
	*pool.Pool
	config Config
	// simulated is the same pool for observed requests, before apiservers that take their price.
	simulated *fairqueue.Pool
	// size is replaced whenever it changes.
	size atomic.Pointer[size]
	// busyUntil is in Unix nanoseconds.
	busyUntil atomic.Int64

	mu        sync.Mutex
	upstreams []*upstream
	// sharers counts the replicas that take a part, and replicas all of them.
	sharers, replicas int
	calmAt            time.Time
}

// A size sums up the upstreams in use, in cores.
type size struct {
	upstreams int
	// window is this replica's part by the feedback, and most what that may grow to. whole is the
	// most for all replicas, and cores what the apiservers have.
	window, most, whole, cores float64
}

// New returns a window with no upstreams.
func New(config Config, registry prometheus.Registerer) *Window {
	w := &Window{config: config, sharers: 1, replicas: 1}
	queue := config.Queue.Config()
	w.simulated = fairqueue.NewSimulated(queue, fairqueue.Model{Now: config.Now, Takes: func(work time.Duration, held int) time.Duration {
		return time.Duration(float64(work) * max(1, float64(held)/w.size.Load().cores))
	}})
	queue.Busy = w.noteBusy
	w.Pool = pool.New(config.Name, queue, registry)
	w.change(func() {})
	return w
}

// Need returns what a request of some price takes.
func (w *Window) Need(price time.Duration, firstLoad bool) fairqueue.Need {
	need := fairqueue.Need{Work: price, Tolerance: w.config.AllowedDelay, ParkAfter: waitingAfter * price}
	if firstLoad {
		need.Tolerance = max(need.Tolerance, w.config.FirstLoadDelay)
	}
	if need.Weight = float64(price) / float64(need.Tolerance); need.Weight > 0.5 {
		need.Weight = 1 // or the last one in could nearly double the work on a core
	}
	if price >= exchange.HeavyCost {
		need.Bytes = min(int64(price/exchange.CostPerByte), bytesPerCore/2) // so that the bound never idles a core
	}
	return need
}

// Leave ends the seat of a request that succeeded after working for so long, and whose events
// are still to be sent.
//
// No seat can be smaller than its request, so one that outweighs its window stays longer in
// proportion. Three replicas that each ran one LIST all the time would sink a small apiserver.
func (w *Window) Leave(seat *fairqueue.Seat, need fairqueue.Need, worked, events time.Duration) {
	size := w.size.Load()
	stay := float64(min(worked, need.ParkAfter)) * max(need.Weight/size.most-1, 0)
	if events >= exchange.LightCost {
		// Nothing tells when they are through, or that there were any. So they stay for what they cost,
		// until the feedback has had time to tell.
		need = w.Need(events, false)
		stay = min(float64(events)/min(need.Weight, size.window), float64(settleTime))
	}
	if need.Bytes = 0; stay > 0 {
		seat.ReleaseAfter(time.Duration(stay), need)
	} else {
		seat.Release()
	}
}

// Simulate returns how long a request would have waited, and counts it unless that is too long.
func (w *Window) Simulate(claim fairqueue.Claim, longestWait time.Duration) time.Duration {
	return w.simulated.Simulate(claim, longestWait)
}

// SetShares changes each level's part.
func (w *Window) SetShares(shares []int) {
	w.Pool.SetShares(shares)
	w.simulated.SetShares(shares)
}

// Share takes how many other replicas there are, and how many of them use these apiservers heavily
// or may. It reports whether this one does.
func (w *Window) Share(others, busy int) bool {
	w.change(func() { w.replicas, w.sharers = 1+others, 1+busy })
	return w.busy()
}

// Replicas returns how many there are, this one included.
func (w *Window) Replicas() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.replicas
}

// Upstreams counts those in use, and is at least one.
func (w *Window) Upstreams() int { return w.size.Load().upstreams }

// Cores returns the largest window of all replicas together.
func (w *Window) Cores() float64 { return w.size.Load().whole }

// Calm reports whether no probe has lately been late.
func (w *Window) Calm() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.config.Now().Before(w.calmAt)
}

// Refresh takes note of a change in an upstream's readiness.
func (w *Window) Refresh() { w.change(func() {}) }

func (w *Window) change(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
	var next size
	for _, u := range w.inUse() {
		known := max(u.Cores(), 2)
		next.upstreams, next.cores = next.upstreams+1, next.cores+float64(known)
		next.window, next.whole = next.window+u.window, next.whole+max(u.window, widest(known))
	}
	if next.upstreams == 0 {
		cores := max(w.config.Cores, 2)
		next = size{upstreams: 1, window: widest(cores), whole: widest(cores), cores: float64(cores)}
	}
	sharers := float64(w.sharers)
	next.window, next.most, next.cores = next.window/sharers, next.whole/sharers, math.Ceil(next.cores/sharers)
	if last := w.size.Swap(&next); last == nil || *last != next {
		// A request that waits upstream takes as much of seawall's memory as one that waits here.
		limits := fairqueue.Limits{Seats: next.window, Guaranteed: startWindow, PerWorkload: w.config.Queue.MaxLength, Bytes: int64(next.cores * bytesPerCore)}
		w.SetLimits(limits)
		limits.Seats = next.most
		w.simulated.SetLimits(limits)
	}
}
