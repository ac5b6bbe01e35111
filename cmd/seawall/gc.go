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
	// A large heap is mostly copies of objects, which no collection looks into. So its garbage may reach
	// only a tenth of the limit, or this much.
	leastGCPercent = 20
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
	current, live := usualGCPercent, []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	go wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(live)
		if wanted := gcPercent(int64(live[0].Value.Uint64()), limit); wanted != current {
			current = wanted
			debug.SetGCPercent(wanted)
		}
	}, time.Second)
}

// gcPercent moves in wide steps, because each change stops the world.
func gcPercent(liveHeap, limit int64) int {
	liveHeap = max(liveHeap, 1)
	garbage := int64(wantedGarbage)
	if limit > 0 {
		if most := max(limit/10, garbage); liveHeap > most {
			return int(max(most*100/liveHeap/leastGCPercent, 1) * leastGCPercent)
		}
		garbage = min(garbage, limit/8)
	}
	return int(min(max(garbage/liveHeap*100, usualGCPercent), mostGCPercent))
}
