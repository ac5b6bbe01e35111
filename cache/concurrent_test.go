package cache_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall.dev/seawall/cache"
)

// readWhile calls each writer once, concurrently, and repeats read on two
// goroutines until the writers return or the test fails.
func readWhile(t *testing.T, read func(*rand.Rand), writers ...func(*rand.Rand)) {
	t.Helper()
	var (
		reading, writing sync.WaitGroup
		done             atomic.Bool
	)
	for i := range uint64(2) {
		reading.Go(func() {
			rng := rand.New(rand.NewPCG(1, i))
			for !done.Load() && !t.Failed() {
				for range 100 {
					read(rng)
				}
				runtime.Gosched()
			}
		})
	}
	for i, write := range writers {
		writing.Go(func() { write(rand.New(rand.NewPCG(2, uint64(i)))) })
	}
	writing.Wait()
	done.Store(true)
	reading.Wait()
}

func TestInvalidatedValuesAreNeverSeen(t *testing.T) {
	const keys, writers = 16, 2
	type value struct {
		key     int
		version int64
	}
	for _, capacity := range []int{1, 3, keys} {
		t.Run(fmt.Sprintf("capacity=%d", capacity), func(t *testing.T) {
			c := cache.New[int, value](capacity)
			// Versions below a key's floor were invalidated by a call that has
			// returned. Each key has one writer, so its versions are ordered.
			var floor [keys]atomic.Int64
			writer := func(id int) func(*rand.Rand) {
				return func(rng *rand.Rand) {
					for version := range int64(30_000) {
						key := rng.IntN(keys/writers)*writers + id
						switch op := rng.IntN(100); {
						case op == 0:
							c.Clear()
						case op < 10:
							c.Delete(key)
						case op < 20:
							c.Set(key, value{}, 0)
						default:
							c.Set(key, value{key, version}, time.Hour)
						}
						floor[key].Store(version)
						if n := c.Len(); n > capacity {
							t.Errorf("Len = %d, over capacity", n)
							return
						}
					}
				}
			}
			readWhile(t, func(rng *rand.Rand) {
				key := rng.IntN(keys)
				oldest := floor[key].Load()
				if got, ok := c.Get(key); ok && (got.key != key || got.version < oldest) {
					t.Errorf("Get(%d) = %+v, want version %d or later", key, got, oldest)
				}
			}, writer(0), writer(1))
		})
	}
}

// A key that is only ever overwritten must hit throughout, whatever happens to
// its neighbours in a chain.
func TestPresentKeysAreNeverMissed(t *testing.T) {
	const keys = 256
	c := cache.New[int, int](2 * keys)
	for key := range keys {
		c.Set(keys+key, 0, time.Hour)
		c.Set(key, key, time.Hour)
	}
	write := func(rng *rand.Rand) {
		for range 30_000 {
			key := rng.IntN(keys)
			c.Set(key, key, time.Hour)
			c.Delete(keys + rng.IntN(keys))
			c.Set(keys+rng.IntN(keys), 0, time.Hour)
		}
	}
	readWhile(t, func(rng *rand.Rand) {
		key := rng.IntN(keys)
		if got, ok := c.Get(key); !ok || got != key {
			t.Errorf("Get(%d) = %d, %v", key, got, ok)
		}
	}, write, write)
}
