package upstream

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// A ramp's rates, in requests a second, double this often before it ends. Levels
// with no rate are not paced.
const rampDoublings = 8

var firstRates = [exchange.Levels]float64{exchange.ControlPlane: 100, exchange.Workloads: 25, exchange.Lowest: 5}

// A ramp paces the traffic of an upstream whose caches are cold. It bounds rates,
// not shares, so that a quiet cluster does not notice it.
type ramp struct {
	running atomic.Bool
	// strict refuses what no other upstream can take. That suits the rush after an
	// outage, but would turn the loss of a second upstream into one.
	strict atomic.Bool

	mu       sync.Mutex
	start    time.Time
	duration time.Duration
	second   time.Duration // since the start; the one that sent counts
	sent     [exchange.Levels]int
}

func (r *ramp) begin(duration time.Duration, strict bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.start, r.duration, r.second, r.sent = time.Now(), duration, 0, [exchange.Levels]int{}
	r.strict.Store(strict)
	r.running.Store(true)
}

func (r *ramp) refusing() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.strict.Load() && time.Since(r.start) < r.duration
}

// admits reports whether there is room for a request, and then counts n.
func (r *ramp) admits(level exchange.Level, n int) bool {
	if !r.running.Load() || firstRates[level] == 0 {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	elapsed := time.Since(r.start)
	if elapsed >= r.duration {
		r.running.Store(false)
		return true
	}
	if second := elapsed.Truncate(time.Second); second != r.second {
		r.second, r.sent = second, [exchange.Levels]int{}
	}
	room := float64(r.sent[level]) < firstRates[level]*math.Exp2(rampDoublings*float64(elapsed)/float64(r.duration))
	r.sent[level] += n
	return room
}

// Each retry takes requestsPerRetry requests to earn. The reserve covers what one
// apiserver has in flight when it dies.
const (
	requestsPerRetry = 10
	retryReserve     = 500
)

// A retryBudget keeps retries from adding much to an overload. It starts full.
type retryBudget struct{ owed atomic.Int64 }

func (b *retryBudget) earn() {
	if b.owed.Load() > 0 {
		b.owed.Add(-1)
	}
}

func (b *retryBudget) spend() bool {
	if b.owed.Add(requestsPerRetry) > retryReserve*requestsPerRetry {
		b.owed.Add(-requestsPerRetry)
		return false
	}
	return true
}
