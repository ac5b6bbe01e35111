package cache_test

import (
	"math"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"seawall.dev/seawall/cache"
)

func TestLifetime(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for _, tt := range []struct {
		name     string
		ttl, age time.Duration
		want     bool
	}{
		{"just before expiry", time.Minute, time.Minute - 1, true},
		{"at expiry", time.Minute, time.Minute, false},
		{"long after expiry", time.Minute, year, false},
		{"shortest, at once", 1, 0, true},
		{"shortest, at expiry", 1, 1, false},
		{"zero", 0, 0, false},
		{"negative", math.MinInt64, 0, false},
		{"longest", math.MaxInt64, 100 * year, true},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := cache.New[string, string](1)
				c.Set("k", "old", year)
				time.Sleep(time.Hour)
				c.Set("k", "new", tt.ttl)
				time.Sleep(tt.age / 2)
				c.Get("k") // A hit must not extend the lifetime.
				time.Sleep(tt.age - tt.age/2)
				if v, ok := c.Get("k"); ok != tt.want || (v == "new") != tt.want {
					t.Errorf("Get = %q, %v; want hit = %v", v, ok, tt.want)
				}
			})
		})
	}
}

func TestEvictionOrder(t *testing.T) {
	type strings = cache.Cache[string, int]
	for _, tt := range []struct {
		name    string
		prepare func(*strings) // on a full cache of a, b and c; a lives one second
		evicted string
	}{
		{"oldest goes", func(*strings) {}, "a"},
		{"a read spares it", func(c *strings) { c.Get("a") }, "b"},
		{"an overwrite spares it", func(c *strings) { c.Set("a", 0, time.Hour) }, "b"},
		{"all read", func(c *strings) { c.Get("a"); c.Get("b"); c.Get("c") }, "a"},
		{"expired is not spared", func(c *strings) { c.Get("a"); time.Sleep(time.Second) }, "a"},
		{"set again is newest", func(c *strings) { c.Delete("a"); c.Set("a", 0, time.Hour) }, "b"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := cache.New[string, int](3)
				c.Set("a", 0, time.Second)
				c.Set("b", 0, time.Hour)
				c.Set("c", 0, time.Hour)
				tt.prepare(c)
				c.Set("d", 0, time.Hour)
				for _, key := range []string{"a", "b", "c", "d"} {
					if _, ok := c.Get(key); ok == (key == tt.evicted) {
						t.Errorf("Get(%q) hit = %v; want only %q evicted", key, ok, tt.evicted)
					}
				}
			})
		})
	}
}

func TestNoCapacityStoresNothing(t *testing.T) {
	for _, capacity := range []int{0, -1} {
		c := cache.New[int, int](capacity)
		c.Set(1, 1, time.Hour)
		if _, ok := c.Get(1); ok || c.Len() != 0 {
			t.Errorf("capacity %d: hit = %v, Len = %d", capacity, ok, c.Len())
		}
	}
}

func TestKeysUnequalToThemselvesAreEvicted(t *testing.T) {
	c := cache.New[float64, int](2)
	for i := range 10 {
		c.Set(math.NaN(), i, time.Hour)
	}
	if got := c.Len(); got != 2 {
		t.Errorf("Len = %d, want 2", got)
	}
}

func TestRemovedValuesAreCollected(t *testing.T) {
	type blob [1024]byte
	for name, remove := range map[string]func(*cache.Cache[int, *blob]){
		"Delete":    func(c *cache.Cache[int, *blob]) { c.Delete(0) },
		"Clear":     func(c *cache.Cache[int, *blob]) { c.Clear() },
		"overwrite": func(c *cache.Cache[int, *blob]) { c.Set(0, nil, time.Hour) },
		"eviction":  func(c *cache.Cache[int, *blob]) { c.Set(2, nil, time.Hour) },
	} {
		c := cache.New[int, *blob](2)
		value := new(blob)
		ref := weak.Make(value)
		c.Set(0, value, time.Hour)
		c.Set(1, nil, time.Hour)
		remove(c)
		runtime.GC()
		if ref.Value() != nil {
			t.Errorf("value is still reachable after %s", name)
		}
	}
}

func TestGetDoesNotAllocate(t *testing.T) {
	type review struct {
		user, verb string
		generation uint64
	}
	checkGetAllocations(t, "present", "absent")
	checkGetAllocations(t, [32]byte{1}, [32]byte{2})
	checkGetAllocations(t, review{"alice", "get", 1}, review{"alice", "get", 2})
}

func checkGetAllocations[K comparable](t *testing.T, present, absent K) {
	t.Helper()
	c := cache.New[K, string](8)
	c.Set(present, "v", time.Hour)
	allocs := testing.AllocsPerRun(100, func() {
		_, hit := c.Get(present)
		_, falseHit := c.Get(absent)
		if !hit || falseHit {
			t.Fatalf("%T: present hit = %v, absent hit = %v", present, hit, falseHit)
		}
	})
	if allocs != 0 {
		t.Errorf("%T: Get allocates %v times", present, allocs)
	}
}
