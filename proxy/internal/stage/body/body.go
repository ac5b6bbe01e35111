// Package body reads request bodies into memory before they compete for a seat.
// A slow sender then holds no seat, and a request that an upstream's GOAWAY
// turned away can be sent again. Only uploads to aggregated APIs are too large for that.
package body

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/listener/stall"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/pool"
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

// A Buffer is the stage that reads large bodies within a budget of bytes. One workload may use all
// that is free, and the others still get their fair shares, so it can briefly be overdrawn.
type Buffer struct{ budget *fairqueue.Pool }

// New returns a stage whose requests wait in queue for their part of the budget.
func New(budget int64, queue pool.Queue) *Buffer {
	config := queue.Config()
	config.MaxQueued = int(budget / uploadCharge) // one that waits has as much in memory as an upload
	config.Limits = fairqueue.Limits{Seats: float64(budget) / maxSize, Guaranteed: float64(budget) / maxSize}
	return &Buffer{fairqueue.New(config)}
}

// Wrap puts the stage before next.
func (b *Buffer) Wrap(next exchange.Handler) exchange.Handler {
	return func(w http.ResponseWriter, req *exchange.Request) {
		if req.ContentLength == 0 || req.Kind == exchange.Stream {
			next(w, req)
			return
		}
		reserved, refusal := b.read(w, req)
		if reserved != nil {
			defer req.Finally(reserved.Release)
		}
		if refusal != nil {
			refusal.Write(w, req)
			return
		}
		next(w, req)
	}
}

func (b *Buffer) read(w http.ResponseWriter, req *exchange.Request) (reserved *fairqueue.Seat, refusal *status.Refusal) {
	if req.ContentLength > maxSize && !isUpload(req) {
		return nil, tooLarge
	}
	guard := stall.NewGuard(readTimeout, http.NewResponseController(w).SetReadDeadline)
	guard.Arm()
	defer guard.Disarm()

	var payload bytes.Buffer
	if req.Caller.By != exchange.Anonymous { // a stranger gets room only for what it sends
		payload.Grow(int(min(max(req.ContentLength, 0), freeSize)) + bytes.MinRead)
	}
	_, err := payload.ReadFrom(io.LimitReader(req.Body, freeSize+1))
	if err == nil && payload.Len() > freeSize {
		if isUpload(req) {
			return b.passOn(req, payload.Bytes())
		}
		// All at once, or bodies that are half read could wait for each other.
		if reserved, refusal = b.reserve(req, cmp.Or(max(req.ContentLength, 0), maxSize)); refusal != nil {
			return nil, refusal
		}
		_, err = payload.ReadFrom(io.LimitReader(req.Body, maxSize-freeSize))
		reserved.Reweigh(needOf(int64(payload.Cap())))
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

func needOf(size int64) fairqueue.Need { return fairqueue.Need{Weight: float64(size) / maxSize} }

// reserve waits even under --observe, since memory depends on the budget.
func (b *Buffer) reserve(req *exchange.Request, size int64) (*fairqueue.Seat, *status.Refusal) {
	if req.Exempt() {
		return nil, nil
	}
	claim, start := pool.ClaimOf(req), time.Now()
	claim.Need = needOf(size)
	// The bodies ahead may only be waiting for a webhook, so it may wait for half of its time to arrive.
	claim.Stay = func() bool { return time.Since(start) < readTimeout/2 }
	seat, err := b.budget.Acquire(req.Context(), claim)
	if err != nil {
		return nil, noBudget
	}
	return seat, nil
}
