package cache_test

import (
	"container/list"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"seawall.dev/seawall/cache"
)

func TestHitRatioKeepsUpWithLRU(t *testing.T) {
	for _, capacity := range []int{10, 300, 2048} {
		traces := map[string][]int{
			"zipf 0.6": zipfTrace(0.6, 10*capacity),
			"zipf 0.8": zipfTrace(0.8, 2*capacity),
			"zipf 1.0": zipfTrace(1, 50*capacity),
			"zipf 1.2": zipfTrace(1.2, 10*capacity),
		}
		for name, trace := range traces {
			got, want := cacheHits(t, capacity, trace), lruHits(capacity, trace)
			if got < want-len(trace)/100 {
				t.Errorf("capacity %d, %s: %d hits of %d; exact LRU has %d", capacity, name, got, len(trace), want)
			}
		}
	}
}

func TestWorkingSetThatFitsAlwaysHits(t *testing.T) {
	for _, capacity := range []int{1, 2, 3, 100, 1024, 1025, 10_000} {
		var trace []int
		for i := range 3 * capacity {
			trace = append(trace, i%capacity)
		}
		if got, want := cacheHits(t, capacity, trace), 2*capacity; got != want {
			t.Errorf("capacity %d: %d hits, want %d", capacity, got, want)
		}
	}
}

func TestNewWorkingSetDisplacesOld(t *testing.T) {
	const capacity, passes = 500, 4
	var trace []int
	for i := range 2 * passes * capacity {
		trace = append(trace, i%capacity+i/(passes*capacity)*capacity)
	}
	if got, want := cacheHits(t, capacity, trace), lruHits(capacity, trace); got != want {
		t.Errorf("%d hits; exact LRU has %d", got, want)
	}
}

func cacheHits(t *testing.T, capacity int, trace []int) (hits int) {
	t.Helper()
	c := cache.New[int, struct{}](capacity)
	for _, key := range trace {
		if _, ok := c.Get(key); ok {
			hits++
		} else {
			c.Set(key, struct{}{}, time.Hour)
		}
	}
	return hits
}

func lruHits(capacity int, trace []int) (hits int) {
	order, index := list.New(), map[any]*list.Element{}
	for _, key := range trace {
		if e, ok := index[key]; ok {
			hits++
			order.MoveToFront(e)
			continue
		}
		if order.Len() == capacity {
			delete(index, order.Remove(order.Back()))
		}
		index[key] = order.PushFront(key)
	}
	return hits
}

// zipfTrace allows skews of 1 and less, which rand.Zipf does not.
func zipfTrace(skew float64, keys int) []int {
	cumulative := make([]float64, keys)
	var total float64
	for i := range cumulative {
		total += math.Pow(float64(i+1), -skew)
		cumulative[i] = total
	}
	rng := rand.New(rand.NewPCG(1, uint64(keys)))
	trace := make([]int, 50_000)
	for i := range trace {
		trace[i], _ = slices.BinarySearch(cumulative, rng.Float64()*total)
	}
	return trace
}
