package cache_test

import (
	"fmt"
	"time"

	"seawall.dev/seawall/cache"
)

func Example() {
	allowed := cache.New[string, bool](2)

	allowed.Set("alice", true, time.Minute)
	allowed.Set("bob", true, time.Minute)
	allowed.Get("alice")
	allowed.Set("carol", false, time.Minute) // Evicts bob, whom nobody asked for.

	for _, user := range []string{"alice", "bob", "carol"} {
		answer, cached := allowed.Get(user)
		fmt.Println(user, answer, cached)
	}
	// Output:
	// alice true true
	// bob false false
	// carol false true
}
