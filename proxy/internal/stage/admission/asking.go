package admission

import (
	"slices"
	"sync"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// asking counts each level's loads that hold a heavy seat here, and wait for a keeper.
type asking struct {
	mu     sync.Mutex
	levels [exchange.Levels]int
}

func (a *asking) add(level, change int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.levels[level] += change
}

// overtake counts a load that outranks all that are asking, and reports whether it
// does. It may then ask too, since the keeper holds the bound and knows the levels.
func (a *asking) overtake(level int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if slices.IndexFunc(a.levels[:], func(loads int) bool { return loads > 0 }) <= level {
		return false
	}
	a.levels[level]++
	return true
}
