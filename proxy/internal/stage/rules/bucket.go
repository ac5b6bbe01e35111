package rules

import (
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/replica"
)

// A bucket is one budget. Each replica keeps the whole budget, and takes
// from it what the others report having spent, so it can fall below zero.
type bucket struct {
	key  budgetKey
	rate float64 // per second
	now  exchange.Clock

	mu     sync.Mutex
	tokens float64
	at     time.Time
	turn   *turn // nil unless it is being reported to other replicas
}

// A turn is a bucket's state between two reports.
type turn struct {
	spent, asked float64
	demand       float64 // a moving average of asked
	// Others hear of spending late, so until the next report a shared budget gives
	// this replica only its allowance, and if entitled at least one request.
	allowance float64
	entitled  bool
	// opening says that the others may have begun to spend too, unheard so far.
	opening bool
}

func newBucket(key budgetKey, now exchange.Clock) *bucket {
	return &bucket{key: key, rate: float64(key.Size) / key.Every.Seconds(), tokens: float64(key.Size), now: now, at: now()}
}

// add refills the bucket, and then changes it. The caller holds the mutex.
func (b *bucket) add(change float64) {
	now, size := b.now(), float64(b.key.Size)
	b.tokens = min(b.tokens+now.Sub(b.at).Seconds()*b.rate, size)
	b.tokens, b.at = min(max(b.tokens+change, -2*size), size), now
}

// take returns how long to wait if there is not enough. weight is how many
// replicas are assumed to spend as much unheard.
func (b *bucket) take(amount, weight float64) (wait time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(0)
	t := b.turn
	if t != nil {
		t.asked += amount
	}
	if b.tokens < amount {
		return b.waitFor(amount - b.tokens)
	}
	if t != nil {
		if b.key.shared() && t.allowance < amount && !t.entitled {
			return replica.ReportInterval
		}
		t.spent, t.allowance, t.entitled = t.spent+amount, t.allowance-amount, false
	}
	b.add(-amount * weight)
	return 0
}

// waitFor returns how long it takes to regain what is missing, if anything is.
func (b *bucket) waitFor(missing float64) time.Duration {
	const maxWaitSeconds = 365 * 24 * 3600
	if missing <= 0 {
		return 0
	}
	return time.Duration(min(missing/b.rate, maxWaitSeconds)*float64(time.Second)) + 1
}

func (b *bucket) giveBack(amount, weight float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(amount * weight)
	if b.turn != nil {
		b.turn.spent -= amount
		b.turn.asked = max(b.turn.asked-amount, 0) // or free requests would win it a larger share
		b.turn.allowance += amount
	}
}

func (b *bucket) level() float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(0)
	return b.tokens
}
