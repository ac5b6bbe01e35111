package listener

import (
	"net"
	"sync"
	"sync/atomic"
)

// usualHeld has room for a client's first few requests.
const usualHeld = 32 << 10

// A holding is the memory that a connection's open requests keep until a caller is recognized on it.
// It outlasts the connection, as its requests may.
type holding struct {
	forgiven atomic.Bool

	mu    sync.Mutex
	bytes int64
}

// Hold reports whether there is room for what a request keeps, and if so counts it. A negative
// number gives it back.
func Hold(secured net.Conn, bytes int) bool {
	c := beneath(secured)
	return c.held.forgiven.Load() || c.hold(int64(bytes))
}

func (c *conn) hold(bytes int64) bool {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	if c.held.forgiven.Load() {
		return true
	}
	more := beyondUsual(c.held.bytes+bytes) - beyondUsual(c.held.bytes)
	if c.listener.heldBytes.Add(more) > c.listener.config.MaxUnknownBytes && more > 0 {
		c.listener.heldBytes.Add(-more)
		return false
	}
	c.held.bytes += bytes
	return true
}

// forgive leaves its requests to the limits of a known caller.
func (c *conn) forgive() {
	c.held.mu.Lock()
	defer c.held.mu.Unlock()
	if !c.held.forgiven.Swap(true) {
		c.listener.heldBytes.Add(-beyondUsual(c.held.bytes))
	}
}

func beyondUsual(held int64) int64 { return max(held-usualHeld, 0) }
