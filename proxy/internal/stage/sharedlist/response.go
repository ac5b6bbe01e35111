package sharedlist

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	chunkSize = 64 << 10
	// A member has sendTimeout to read a response, but only slowAfter once its
	// memory is needed for another.
	sendTimeout = time.Minute
	slowAfter   = 2 * time.Second
)

// A response is a 200 held in memory.
type response struct {
	header http.Header
	// chunks is nil once the memory has been taken back.
	chunks    atomic.Pointer[[][]byte]
	size      int64 // guarded by the budget
	completed time.Time
}

// send goes at this client's own pace, and holds up no other.
func (r *response) send(w http.ResponseWriter) error {
	own := w.Header()["Warning"]
	if maps.Copy(w.Header(), r.header); own != nil {
		w.Header()["Warning"] = slices.Concat(own, r.header["Warning"])
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(sendTimeout)) // both protocols support it
	w.WriteHeader(http.StatusOK)
	for i := 0; ; i++ {
		chunks := r.chunks.Load()
		if chunks == nil {
			panic(http.ErrAbortHandler) // a truncated LIST must not look whole
		}
		if i == len(*chunks) {
			return nil
		}
		if _, err := w.Write((*chunks)[i]); err != nil {
			return err
		}
	}
}

// A budget bounds the memory of all responses.
type budget struct {
	limit int64

	mu        sync.Mutex
	used      int64
	completed []*response // oldest first
}

func (b *budget) inUse() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// grow pays for one more chunk, if need be with responses that only slow readers
// still hold.
func (b *budget) grow(r *response) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.used+chunkSize > b.limit {
		if len(b.completed) == 0 || time.Since(b.completed[0].completed) < slowAfter {
			return false
		}
		b.freeLocked(b.completed[0])
	}
	b.used += chunkSize
	r.size += chunkSize
	return true
}

func (b *budget) complete(r *response) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r.completed = time.Now()
	b.completed = append(b.completed, r)
}

func (b *budget) free(r *response) {
	if r != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.freeLocked(r)
	}
}

func (b *budget) freeLocked(r *response) {
	b.used, r.size = b.used-r.size, 0
	r.chunks.Store(nil)
	b.completed = slices.DeleteFunc(b.completed, func(other *response) bool { return other == r })
}

// A holder is the leader's response writer. It holds a 200 back while there is
// budget, and otherwise lets the followers go and passes everything on.
type holder struct {
	client    http.ResponseWriter
	header    http.Header
	budget    *budget
	abandoned func()

	held   *response // nil when passing on
	chunks [][]byte

	spilling atomic.Bool
}

func (h *holder) Header() http.Header { return h.header }

func (h *holder) WriteHeader(code int) {
	if code >= http.StatusOK && (h.held == nil || code != http.StatusOK) {
		h.discard()
		h.abandoned()
		maps.Copy(h.client.Header(), h.header)
		h.client.WriteHeader(code)
	}
}

func (h *holder) Write(p []byte) (int, error) {
	written := 0
	for h.held != nil && written < len(p) {
		last := len(h.chunks) - 1
		switch {
		case last >= 0 && len(h.chunks[last]) < chunkSize:
			n := min(len(p)-written, chunkSize-len(h.chunks[last]))
			h.chunks[last] = append(h.chunks[last], p[written:written+n]...)
			written += n
		case h.budget.grow(h.held):
			h.chunks = append(h.chunks, make([]byte, 0, chunkSize))
		default:
			n, err := h.spill(p[written:])
			return written + n, err
		}
	}
	if written == len(p) {
		return written, nil
	}
	n, err := h.client.Write(p[written:])
	return written + n, err
}

// spill sends the leader what is held so far and then next, on the terms of any other member.
func (h *holder) spill(next []byte) (int, error) {
	h.spilling.Store(true)
	defer h.spilling.Store(false)
	h.abandoned()
	start := h.take()
	defer h.budget.free(start)
	defer http.NewResponseController(h.client).SetWriteDeadline(time.Time{}) //nolint:errcheck // both protocols support it
	if err := start.send(h.client); err != nil {
		return 0, err
	}
	return h.client.Write(next)
}

// Flush does nothing while the response is held back.
func (h *holder) Flush() {
	if h.held == nil {
		_ = http.NewResponseController(h.client).Flush()
	}
}

// SetWriteDeadline lets the forwarder cut off a stalled client, except during a
// spill, which it takes for the write of one buffer.
func (h *holder) SetWriteDeadline(deadline time.Time) error {
	if h.spilling.Load() {
		return nil
	}
	return http.NewResponseController(h.client).SetWriteDeadline(deadline)
}

// Unwrap gives the forwarder the client's other controls.
func (h *holder) Unwrap() http.ResponseWriter { return h.client }

// take returns the whole response, or nil if none was held.
func (h *holder) take() *response {
	r := h.held
	if r != nil {
		r.header = h.header
		r.chunks.Store(new(h.chunks))
		h.budget.complete(r)
		h.held, h.chunks = nil, nil
	}
	return r
}

func (h *holder) discard() {
	h.budget.free(h.held)
	h.held, h.chunks = nil, nil
}
