package scenario

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"seawall.dev/seawall/test/controlplane"
)

const cpuTraceInterval = 50 * time.Millisecond

// A cpuTrace is a server's CPU time as it grew. It comes from the kernel, because
// scrapes would add to what it measures.
type cpuTrace []cpuReading

type cpuReading struct {
	at    time.Time
	spent time.Duration
}

func traceCPU(ctx context.Context, server controlplane.Meter, work func()) (cpuTrace, error) {
	var trace cpuTrace
	var reader errgroup.Group
	working, done := context.WithCancel(ctx)
	reader.Go(func() error {
		for ; ; pause(working, cpuTraceInterval) {
			spent, err := server.CPUTime()
			if trace = append(trace, cpuReading{time.Now(), spent}); err != nil || working.Err() != nil {
				return err
			}
		}
	})
	work()
	done()
	err := reader.Wait()
	return trace, err
}

// cores is how many were busy, between the last readings before from and to.
func (t cpuTrace) cores(from, to time.Time) float64 {
	first, last := t.before(from), t.before(to)
	return float64(last.spent-first.spent) / float64(last.at.Sub(first.at))
}

func (t cpuTrace) before(moment time.Time) cpuReading {
	i, _ := slices.BinarySearchFunc(t, moment, func(r cpuReading, moment time.Time) int { return r.at.Compare(moment) })
	return t[max(i-1, 0)]
}
