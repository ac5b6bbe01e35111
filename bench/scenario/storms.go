package scenario

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"seawall.dev/seawall/bench/report"
	"seawall.dev/seawall/test/controlplane"
)

// A stormRecord is what the seawalls of a route said about storms.
type stormRecord struct {
	started    int
	namedAfter time.Duration // by the last replica; zero if one never showed an active storm
	logged     []loggedStorm
}

type loggedStorm struct {
	Message  string `json:"msg"`
	Workload string `json:"workload"`
	Shape    string `json:"shape"`
	Clients  int    `json:"clients"`
}

func (s loggedStorm) String() string {
	return fmt.Sprintf("workload %s, shape %q, %s clients", s.Workload, s.Shape, report.Count(s.Clients))
}

// stormsDuring watches the seawalls, if there are any, while work runs.
func stormsDuring(ctx context.Context, seawalls []*controlplane.Seawall, work func()) (stormRecord, error) {
	var record stormRecord
	if len(seawalls) == 0 {
		work()
		return record, nil
	}
	polling, stop := context.WithCancel(ctx)
	var poller sync.WaitGroup
	named := make([]time.Duration, len(seawalls))
	for i, seawall := range seawalls {
		poller.Go(func() { named[i] = timeUntilStorm(polling, seawall) })
	}
	work()
	stop()
	poller.Wait()

	if slices.Min(named) > 0 {
		record.namedAfter = slices.Max(named)
	}
	for _, seawall := range seawalls {
		metrics, err := seawall.Metrics(ctx)
		if err != nil {
			return record, err
		}
		record.started += int(metrics.Sum("seawall_storm_started_total", nil))
		record.logged = append(record.logged, stormsInLog(seawall.Log())...)
	}
	return record, nil
}

func timeUntilStorm(ctx context.Context, seawall *controlplane.Seawall) time.Duration {
	for start := time.Now(); ctx.Err() == nil; pause(ctx, pollInterval) {
		if metrics, err := seawall.Metrics(ctx); err == nil && metrics.Sum("seawall_storm_active", nil) > 0 {
			return time.Since(start)
		}
	}
	return 0
}

func stormsInLog(log string) []loggedStorm {
	var storms []loggedStorm
	for line := range strings.Lines(log) {
		var entry loggedStorm
		if json.Unmarshal([]byte(line), &entry) == nil && entry.Message == "storm started" {
			storms = append(storms, entry)
		}
	}
	return storms
}

func (t *trial) formatNamedAfter() string {
	switch {
	case !t.protected:
		return "-"
	case t.storms.namedAfter == 0:
		return "never"
	default:
		return report.Duration(t.storms.namedAfter)
	}
}
