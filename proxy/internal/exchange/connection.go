package exchange

import (
	"context"
	"sync/atomic"
	"time"
)

// A Connection is what the requests of one client connection share.
type Connection struct {
	// Leaving says that its client is being sent to another replica.
	Leaving atomic.Bool
	// Admitted says that it has a place among those of known callers.
	Admitted atomic.Bool

	expected      atomic.Int64
	expectedUntil atomic.Int64 // in Unix nanoseconds
}

// HeldBytes is the largest body that net/http holds until its handler returns.
const HeldBytes = 2 << 10

// expectFor keeps a stream that was reset from delaying a later one's write.
const expectFor = 5 * time.Millisecond

// Expect announces a whole body that was written and not flushed. HTTP/2 sends the
// headers of a small one on their own, and these can then wait for it.
func (c *Connection) Expect(bodyBytes int) {
	if bodyBytes <= HeldBytes {
		c.expectedUntil.Store(time.Now().Add(expectFor).UnixNano())
		c.expected.Store(int64(bodyBytes))
	}
}

// MoreFollows reports whether the next write is too short to hold what was announced.
func (c *Connection) MoreFollows(written int) bool {
	return c.expected.Load() > 0 && int64(written) < c.expected.Swap(0) && time.Now().UnixNano() < c.expectedUntil.Load()
}

type connectionKey struct{}

// WithConnection returns the context for a connection's requests.
func WithConnection(ctx context.Context, c *Connection) context.Context {
	return context.WithValue(ctx, connectionKey{}, c)
}

// ConnectionOf returns a new one for a request that came on none.
func ConnectionOf(ctx context.Context) *Connection {
	if c, ok := ctx.Value(connectionKey{}).(*Connection); ok {
		return c
	}
	return new(Connection)
}
