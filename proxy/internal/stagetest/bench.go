package stagetest

import (
	"slices"
	"testing"
	"time"
)

// Against has ours and a peer's take one short turn each per iteration. It reports
// the medians of our ns/op and, as x-PEER, of how many times as fast that is.
func Against(b *testing.B, peer string, ours, theirs func()) {
	var nanos, ratios []float64
	for b.Loop() {
		own := takeTurn(ours)
		nanos, ratios = append(nanos, own), append(ratios, takeTurn(theirs)/own)
	}
	slices.Sort(nanos)
	slices.Sort(ratios)
	b.ReportMetric(nanos[len(nanos)/2], "ns/op")
	b.ReportMetric(ratios[len(ratios)/2], "x-"+peer)
	b.ReportMetric(testing.AllocsPerRun(1000, ours), "allocs/call")
}

func takeTurn(call func()) (nanosPerCall float64) {
	const turn, batch = 30 * time.Millisecond, 100
	calls, start := 0, time.Now()
	for ; time.Since(start) < turn; calls += batch {
		for range batch {
			call()
		}
	}
	return float64(time.Since(start)) / float64(calls)
}
