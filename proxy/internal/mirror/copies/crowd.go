package copies

import (
	"maps"
	"slices"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// A Member is one client. Those of one user at one address differ by their connections.
type Member struct {
	client exchange.Client
	port   uint16
}

// MemberOf returns who sent req.
func MemberOf(req *exchange.Request) Member {
	if req.Client.ByAddress {
		return Member{req.Client, req.Source.Port()}
	}
	return Member{client: req.Client}
}

// A Crowd tells whether enough clients were lately seen. It remembers only the latest of
// them. The zero Crowd is empty.
type Crowd struct {
	mu   sync.Mutex
	seen map[Member]time.Time
}

// Add notes a client, and forgets those beyond the latest most.
func (c *Crowd) Add(m Member, most int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seen == nil {
		c.seen = map[Member]time.Time{}
	}
	// Twice as many are kept, so that the sorting is rare.
	if c.seen[m] = time.Now(); len(c.seen) > 2*most {
		latest := slices.SortedFunc(maps.Keys(c.seen), func(a, b Member) int { return c.seen[b].Compare(c.seen[a]) })
		for _, earlier := range latest[most:] {
			delete(c.seen, earlier)
		}
	}
}

// Count returns how many were seen within a time, as far as they are remembered.
func (c *Crowd) Count(within time.Duration) (clients int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, seen := range c.seen {
		if time.Since(seen) < within {
			clients++
		}
	}
	return clients
}
