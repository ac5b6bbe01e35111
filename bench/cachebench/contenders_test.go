package cachebench

import (
	"testing"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/expirable"
	"github.com/maypok86/otter/v2"

	"seawall.dev/seawall/cache"
)

// ttl outlasts a benchmark, so every read checks a deadline and none misses it.
const ttl = 5 * time.Minute

// A contender is one cache behind the same indirection as the others.
type contender[K comparable] struct {
	name string
	get  func(K) (int, bool)
	set  func(K, int)
}

func newSeawall[K comparable](capacity int) contender[K] {
	c := cache.New[K, int](capacity)
	return contender[K]{
		name: "seawall",
		get:  func(k K) (int, bool) { return c.Get(k) },
		set:  func(k K, v int) { c.Set(k, v, ttl) },
	}
}

func newExpirableLRU[K comparable](b *testing.B, capacity int) contender[K] {
	c := expirable.NewLRU[K, int](capacity, nil, ttl)
	// Its sweeper cannot be stopped, and would keep the entries alive.
	b.Cleanup(c.Purge)
	return contender[K]{
		name: "lru",
		get:  func(k K) (int, bool) { return c.Get(k) },
		set:  func(k K, v int) { c.Add(k, v) },
	}
}

func newPlainLRU[K comparable](b *testing.B, capacity int) contender[K] {
	c, err := lru.New[K, int](capacity)
	if err != nil {
		b.Fatal(err)
	}
	return contender[K]{
		name: "lru-no-ttl",
		get:  func(k K) (int, bool) { return c.Get(k) },
		set:  func(k K, v int) { c.Add(k, v) },
	}
}

func newOtter[K comparable](b *testing.B, capacity int) contender[K] {
	c, err := otter.New(&otter.Options[K, int]{
		MaximumSize:      capacity,
		InitialCapacity:  capacity,
		ExpiryCalculator: otter.ExpiryWriting[K, int](ttl),
	})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { c.StopAllGoroutines() })
	return contender[K]{
		name: "otter",
		get:  func(k K) (int, bool) { return c.GetIfPresent(k) },
		set:  func(k K, v int) { c.Set(k, v) },
	}
}
