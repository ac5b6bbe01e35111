package cache_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/cache"
)

func TestAgainstModel(t *testing.T) {
	for _, capacity := range []int{1, 2, 3, 7, 64, 100} {
		for _, keys := range []int{capacity, capacity + 1, 4 * capacity} {
			t.Run(fmt.Sprintf("capacity=%d/keys=%d", capacity, keys), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { checkAgainstModel(t, capacity, keys) })
			})
		}
	}
}

// checkAgainstModel mirrors random operations in a map that never evicts. The
// cache may know less than the map only when the keys do not fit.
func checkAgainstModel(t *testing.T, capacity, keys int) {
	t.Helper()
	type record struct {
		value    int
		deadline time.Time
	}
	rng := rand.New(rand.NewPCG(uint64(capacity), uint64(keys)))
	c := cache.New[int, int](capacity)
	model := map[int]record{}
	fits := keys <= capacity

	for step := 1; step <= 10_000; step++ {
		key, mustKnow := rng.IntN(keys), fits
		switch op := rng.IntN(1000); {
		case op < 400:
			ttl := time.Duration(rng.IntN(200)-5) * time.Millisecond
			c.Set(key, step, ttl)
			model[key], mustKnow = record{step, time.Now().Add(ttl)}, true
			if ttl <= 0 {
				delete(model, key)
			}
		case op < 450:
			c.Delete(key)
			delete(model, key)
		case op < 500:
			time.Sleep(time.Duration(rng.IntN(10)) * time.Millisecond)
		case op == 500:
			c.Clear()
			clear(model)
		}

		live := time.Now().Before(model[key].deadline)
		switch got, ok := c.Get(key); {
		case ok && (!live || got != model[key].value):
			t.Fatalf("step %d: Get(%d) = %d; model has %d, live = %v", step, key, got, model[key].value, live)
		case !ok && (got != 0 || live && mustKnow):
			t.Fatalf("step %d: Get(%d) = %d, false; model has %d, live = %v", step, key, got, model[key].value, live)
		}
		if n := c.Len(); n > min(capacity, len(model)) || fits && n != len(model) {
			t.Fatalf("step %d: Len = %d; model has %d", step, n, len(model))
		}
		if step%100 == 0 {
			held := 0
			for key := range keys {
				if _, ok := c.Get(key); ok {
					held++
				}
			}
			if held > c.Len() {
				t.Fatalf("step %d: %d keys hit, but Len = %d", step, held, c.Len())
			}
		}
	}
}
