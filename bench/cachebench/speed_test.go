package cachebench

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	turn     = 30 * time.Millisecond
	traceLen = 1 << 18
	batch    = 1000 // operations between looks at the time
)

func BenchmarkRead(b *testing.B) { benchmarkSpeed(b, 0) }

// BenchmarkMixed overwrites a key in one operation of ten.
func BenchmarkMixed(b *testing.B) { benchmarkSpeed(b, 10) }

func benchmarkSpeed(b *testing.B, writeEvery int) {
	for _, size := range []int{1_000, 10_000, 100_000} {
		b.Run(fmt.Sprintf("string/%d", size), func(b *testing.B) { compare(b, stringKey, size, writeEvery) })
		b.Run(fmt.Sprintf("digest/%d", size), func(b *testing.B) { compare(b, digestKey, size, writeEvery) })
	}
}

// compare gives each full cache one turn per iteration. It reports seawall's
// ns/op and, as x-NAME, how many times faster that is than each rival.
func compare[K comparable](b *testing.B, key func(int) K, size, writeEvery int) {
	contenders := []contender[K]{
		newSeawall[K](size), newExpirableLRU[K](b, size), newPlainLRU[K](b, size), newOtter[K](b, size),
	}
	// Shuffled, so that hot keys are neither the oldest nor side by side.
	order := rand.New(rand.NewPCG(2, 0)).Perm(size)
	for _, c := range contenders {
		for _, i := range order {
			c.set(key(i), i)
		}
	}
	// Each request has its own copy of its key, as one parsed off the wire
	// would; a string that shares the stored key's bytes compares faster.
	w := workload[K]{writeEvery: writeEvery}
	for _, i := range zipfTrace(1, 0.99, size, traceLen) {
		w.trace = append(w.trace, request[K]{key(i), i})
	}
	runtime.GC()

	nanos := make([][]float64, len(contenders))
	for round := 0; b.Loop(); round++ {
		for i := range contenders {
			next := (round + i) % len(contenders)
			nanos[next] = append(nanos[next], w.takeTurn(b, contenders[next]))
		}
	}

	b.ReportMetric(median(nanos[0]), "ns/op")
	for i := 1; i < len(contenders); i++ {
		ratios := make([]float64, len(nanos[i]))
		for round := range ratios {
			ratios[round] = nanos[i][round] / nanos[0][round]
		}
		b.ReportMetric(median(ratios), "x-"+contenders[i].name)
	}
	b.ReportMetric(testing.AllocsPerRun(batch, func() { contenders[0].get(w.trace[0].key) }), "allocs/call")
}

type request[K comparable] struct {
	key   K
	value int
}

type workload[K comparable] struct {
	trace      []request[K]
	writeEvery int // zero means never
}

// takeTurn runs c on every core and returns wall-clock nanoseconds per
// operation, as testing.B.RunParallel would.
func (w *workload[K]) takeTurn(b *testing.B, c contender[K]) float64 {
	var (
		ops, misses atomic.Int64
		wg          sync.WaitGroup
	)
	workers := runtime.GOMAXPROCS(0)
	start := time.Now()
	for worker := range workers {
		wg.Go(func() {
			for at := worker * traceLen / workers; time.Since(start) < turn; at = (at + batch) % (traceLen - batch) {
				misses.Add(w.replay(c, w.trace[at:at+batch]))
				ops.Add(batch)
			}
		})
	}
	wg.Wait()
	elapsed := time.Since(start)
	// A miss is cheaper than a hit, and would flatter the cache.
	if misses.Load()*100 > ops.Load() {
		b.Fatalf("%s missed %d of %d operations", c.name, misses.Load(), ops.Load())
	}
	return float64(elapsed) / float64(ops.Load())
}

func (w *workload[K]) replay(c contender[K], trace []request[K]) (misses int64) {
	sinceWrite := 0
	for _, r := range trace {
		if sinceWrite++; sinceWrite == w.writeEvery {
			sinceWrite = 0
			c.set(r.key, r.value)
		} else if v, ok := c.get(r.key); !ok || v != r.value {
			misses++
		}
	}
	return misses
}

func median(xs []float64) float64 {
	return slices.Sorted(slices.Values(xs))[len(xs)/2]
}
