package cachebench

import (
	"fmt"
	"testing"
)

// BenchmarkHitRatio reports the percentage of hits, and by how many points it
// exceeds that of golang-lru, which is exact.
func BenchmarkHitRatio(b *testing.B) {
	for _, size := range []int{100, 1_000, 10_000} {
		for _, skew := range []float64{0.6, 0.8, 1, 1.2} {
			for _, spread := range []int{1, 2, 10, 100} {
				keys := spread * size
				b.Run(fmt.Sprintf("size=%d/skew=%v/keys=%d", size, skew, keys), func(b *testing.B) {
					// Eviction does not depend on the hash seed, so one pass
					// gives the exact figure whatever b.N is.
					trace := zipfTrace(1, skew, keys, 600_000)
					got := hitPercent(newSeawall[int](size), trace)
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(got, "%hit")
					b.ReportMetric(got-hitPercent(newPlainLRU[int](b, size), trace), "points-over-lru")
				})
			}
		}
	}
}

// hitPercent warms c on the first half of trace and scores the second.
func hitPercent(c contender[int], trace []int) float64 {
	warmup, hits := len(trace)/2, 0
	for i, key := range trace {
		if _, ok := c.get(key); !ok {
			c.set(key, key)
		} else if i >= warmup {
			hits++
		}
	}
	return 100 * float64(hits) / float64(len(trace)-warmup)
}
