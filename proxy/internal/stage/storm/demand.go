package storm

import (
	"hash/maphash"
	"math"
	"sync/atomic"
	"time"
)

// demandMemory is the time constant of demand. It is long enough to level out clients that poll
// in step, and short enough to see a storm within seconds.
const demandMemory = 5 * time.Second

// A demand is a moving average of the upstream seconds asked for per second.
type demand struct {
	rate    float64
	updated time.Time
}

func (d *demand) add(cost time.Duration, now time.Time) {
	d.rate, d.updated = max(0, d.at(now)+float64(cost)/float64(demandMemory)), now
}

func (d *demand) at(now time.Time) float64 { return d.rate * decay(now.Sub(d.updated)) }

func decay(over time.Duration) float64 { return math.Exp(-float64(over) / float64(demandMemory)) }

// busyShapes tells, without a lock, which shapes are asked for enough to track their clients. Most
// light requests then cost the guard nothing. Shapes that share a hash are only tracked sooner.
type busyShapes struct {
	seed  maphash.Seed
	asked [1024]atomic.Int64
	least atomic.Int64
}

func newBusyShapes() *busyShapes { return &busyShapes{seed: maphash.MakeSeed()} }

func (b *busyShapes) add(key activityKey, cost time.Duration) (busy bool) {
	return b.asked[maphash.Comparable(b.seed, key)%uint64(len(b.asked))].Add(int64(cost)) >= b.least.Load()
}

// age is due at each judgement. A sixteenth of a storm's demand leaves room for as many replicas.
func (b *busyShapes) age(stormDemand float64) {
	b.least.Store(int64(stormDemand / 16 * float64(demandMemory)))
	lost := 1 - decay(JudgeInterval)
	for i := range b.asked {
		if asked := b.asked[i].Load(); asked > 0 {
			b.asked[i].Add(-int64(math.Ceil(float64(asked) * lost)))
		}
	}
}
