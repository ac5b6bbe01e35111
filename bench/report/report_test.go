package report

import (
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/bench/load"
)

func TestRunsAppearSideBySide(t *testing.T) {
	runs := []load.Summary{
		{
			Sent: 1_002_003, Failed: 3, P50: 42 * time.Millisecond, P99: 5 * time.Second,
			Failures: map[load.Cause]load.Failures{load.TimedOut: {Count: 2}, load.Throttled: {Count: 1}},
		},
		{Sent: 999, P50: 340 * time.Microsecond, P99: 2 * time.Millisecond},
	}
	table := NewTable("before", "after")
	Compare(table, runs, "Failed", Failures)
	Compare(table, runs, "Latency", Latency)
	var got strings.Builder
	table.Print(&got)

	const want = `
                                       before             after
Failed    3 of 1,002,003 (429: 1, timeout: 2)          0 of 999
Latency                         42 ms / 5.0 s   0.3 ms / 2.0 ms

`
	if got.String() != want {
		t.Errorf("got:%swant:%s", got.String(), want)
	}
}
