package exchange

import (
	"context"
	"sync/atomic"
)

// A Connection is what the requests of one client connection share.
type Connection struct {
	// Leaving says that its client is being sent to another replica.
	Leaving atomic.Bool
	// Admitted says that it has a place among those of known callers.
	Admitted atomic.Bool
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
