// Package body reads request bodies into memory before they compete for a seat.
// A slow sender then holds no seat, and a request that an upstream's GOAWAY
// turned away can be sent again. Only uploads to aggregated APIs are too large for that.
package body

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/listener/stall"
)

const (
	// maxSize is the apiserver's own limit.
	maxSize = 3 << 20
	// Bodies up to freeSize need no budget, so big writes cannot crowd out leases.
	freeSize    = 16 << 10
	readTimeout = 30 * time.Second
)

var (
	tooLarge = &status.Refusal{Code: http.StatusRequestEntityTooLarge, Reason: "body-size",
		Message: fmt.Sprintf("Request entity too large: limit is %d", maxSize)}
	tooSlow = &status.Refusal{Code: http.StatusRequestTimeout, Reason: "body-timeout",
		Message: fmt.Sprintf("seawall: the request body did not arrive within %v", readTimeout)}
	broken = &status.Refusal{Code: http.StatusBadRequest, Reason: "body-broken",
		Message: "seawall: the request body ended early or is malformed"}
	noBudget = status.TooManyRequests("body-budget",
		"seawall: too many large request bodies are in flight. Send fewer at once.")
)

// A Buffer is the stage that reads bodies within a budget of bytes, counted as
// they arrive. No workload gets more than a quarter of it, and the second half
// is kept for people and the control plane.
type Buffer struct {
	budget int64

	mu         sync.Mutex
	used       int64
	byWorkload map[string]int64
}

// New returns a stage that holds at most budget bytes of large bodies.
func New(budget int64) *Buffer {
	return &Buffer{budget: budget, byWorkload: map[string]int64{}}
}

// Wrap puts the stage before next.
func (b *Buffer) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.ContentLength == 0 || req.Kind == exchange.Stream {
			next(w, req)
			return
		}
		reserved, refusal := b.read(w, req)
		if reserved > 0 {
			defer req.Finally(func() { b.release(req.Client.Workload, reserved) })
		}
		if refusal != nil {
			refusal.Write(w, req)
			return
		}
		next(w, req)
	}
}

func (b *Buffer) read(w http.ResponseWriter, req *exchange.Request) (reserved int64, _ *status.Refusal) {
	if req.ContentLength > maxSize && !isUpload(req) {
		return 0, tooLarge
	}
	guard := stall.NewGuard(readTimeout, http.NewResponseController(w).SetReadDeadline)
	guard.Arm()
	defer guard.Disarm()
	if isUpload(req) {
		return b.readStart(req)
	}

	var payload bytes.Buffer
	if req.Caller.By != exchange.Anonymous { // a stranger gets room only for what it sends
		payload.Grow(int(min(max(req.ContentLength, 0), freeSize)) + bytes.MinRead)
	}
	var err error
	// Each round reads one byte more than is paid for, to learn if there is more.
	for paid := int64(freeSize); ; paid = min(2*paid, maxSize) {
		if paid > freeSize && !req.Exempt() {
			if !b.reserve(req, paid-reserved) {
				return reserved, noBudget
			}
			reserved = paid
		}
		_, err = payload.ReadFrom(io.LimitReader(req.Body, paid+1-int64(payload.Len())))
		if err != nil || int64(payload.Len()) <= paid || paid == maxSize {
			break
		}
	}
	switch {
	case err != nil:
		return reserved, refusalFor(err)
	case payload.Len() > maxSize:
		return reserved, tooLarge
	}
	req.Payload = payload.Bytes()
	return reserved, nil
}

func refusalFor(err error) *status.Refusal {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return tooSlow
	}
	return broken
}

func (b *Buffer) reserve(req *exchange.Request, size int64) bool {
	workload, limit := req.Client.Workload, b.budget
	if req.Level >= exchange.Workloads {
		limit /= 2
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	// Memory depends on the budget, so observing gives away only its first half.
	if (b.used+size > limit || b.byWorkload[workload]+size > b.budget/4) && (b.used+size > b.budget/2 || req.Enforce(noBudget.Reason)) {
		return false
	}
	b.used += size
	b.byWorkload[workload] += size
	return true
}

func (b *Buffer) release(workload string, size int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= size
	b.byWorkload[workload] -= size
	if b.byWorkload[workload] == 0 {
		delete(b.byWorkload, workload)
	}
}
