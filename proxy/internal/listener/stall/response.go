package stall

import (
	"net/http"
	"time"
)

// WriteLimit is how long a client may take to accept one buffer, unless its guard is extended.
const WriteLimit = 15 * time.Second

// ForResponse returns a guard for the writes of a response.
func ForResponse(client *http.ResponseController) *Guard {
	return NewGuard(WriteLimit, client.SetWriteDeadline)
}

// Bound gives a client WriteLimit to accept the whole of a short answer.
func Bound(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(WriteLimit)) // fails only for a response held in memory
}

// Finish covers what the server sends once the handler has returned. That is little, and so needs
// no place among the slow readers.
func (g *Guard) Finish(extended bool) {
	limit := g.limit
	if extended {
		limit = Longest
	}
	_ = g.setDeadline(time.Now().Add(limit)) // both protocols support it
}
