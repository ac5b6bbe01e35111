package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// goMemoryPercent leaves room for the program itself and the kernel's buffers.
	goMemoryPercent = 85

	// A small heap is mostly the caches' tables, which every collection scans whole.
	// To collect less often, garbage may reach this much, or an eighth of the limit if that is less.
	wantedGarbage  = 96 << 20
	usualGCPercent = 100
	mostGCPercent  = 400
	// Copies of objects are bytes that no collection looks into, so they earn little garbage.
	leastGCPercent = 25
)

// tuneGC has garbage collected before the limit is reached, and seldom while
// the heap is small. GOMEMLIMIT and GOGC override it.
func tuneGC(ctx context.Context, limit int64) {
	if limit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 100 * goMemoryPercent)
	}
	if os.Getenv("GOGC") != "" {
		return
	}
	current, heap := usualGCPercent, []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/total:bytes"}}
	go wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(heap)
		if wanted := gcPercent(int64(heap[0].Value.Uint64()), int64(heap[1].Value.Uint64()), limit); wanted != current {
			current = wanted
			debug.SetGCPercent(wanted)
		}
	}, time.Second)
}

// gcPercent moves in wide steps, because each change stops the world.
func gcPercent(liveHeap, scanned, limit int64) int {
	garbage := int64(wantedGarbage)
	if limit > 0 {
		garbage = min(garbage, limit/8)
	}
	liveHeap = max(liveHeap, 1)
	if garbage >= liveHeap {
		return int(min(garbage/liveHeap*usualGCPercent, mostGCPercent))
	}
	steps := max(garbage, 2*scanned)*100/liveHeap/leastGCPercent + 1
	return int(min(steps*leastGCPercent, usualGCPercent))
}
