package scenario

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/klog/v2"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

func TestMain(m *testing.M) {
	// client-go would log requests that the scenarios already count as failed.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	load.BeHeartbeatsIfAsked()
	// The short runs mostly wait, so more fit than there are cores. With the race
	// detector, each seawall would also sleep for a second as it exits.
	if err := errors.Join(flag.Set("test.parallel", "4"), os.Setenv("GORACE", "atexit_sleep_ms=0 "+os.Getenv("GORACE"))); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// At these sizes the timings mean nothing, so it checks what was counted.
func TestShortRuns(t *testing.T) {
	t.Parallel()
	const baseline = 200 * time.Millisecond
	small := Setup{Nodes: 10, Pods: 10, Baseline: baseline, Hasty: true}
	storm := ListStorm{Setup: small, Interval: time.Second, Duration: time.Second, Replicas: 2, Variants: []string{"gzip"}, Routes: []string{"direct", "one-seat"}}
	for _, tt := range []struct {
		name    string
		measure func(context.Context, Run) ([]report.Section, error)
		// want has how often the progress and the report hold each text.
		want map[string]int
	}{
		{"failover", Failover{
			Setup:     Setup{Nodes: 1, SeawallFlags: []string{"--rebalance-watches-after=2s", "--shutdown-delay-duration=500ms"}, Hasty: true},
			Informers: 40, Rate: 5, Rounds: 1, Hold: time.Second, Seed: 1, Untimed: true,
		}.Measure, map[string]int{
			": met": 7, "**missed**": 0, "| Kill apiserver 0 |": 1, "| Freeze apiserver 1 |": 1, "| Restart apiserver 0 |": 1, "| Restart seawall | 40 |": 1,
		}},
		{"soak", Soak{Setup: Setup{Nodes: 50, Hasty: true}, LimitMiB: 64, Rate: 8, Duration: 21 * time.Second, Seed: 1, Brief: true}.Measure,
			map[string]int{": met": 8, "missed": 0}},
		// The cases left out wait for long.
		{"harm", Harm{Setup: small, Cases: []string{"webhook"}, Routes: []string{"seawall"}}.Measure,
			map[string]int{"webhook, through seawall: 0 of 3 failed": 1, "none in any run: met": 1}},
		{"harm twice", Harm{Setup: small, Cases: []string{"namespaces"}, Routes: []string{"direct", "seawall"}, Twice: true}.Measure, map[string]int{
			"namespaces, through seawall: 0 of 400 failed": 2, "| at most 1.5x": 2, "| `namespaces`, again: refused or failed | 0 | direct: 0 |": 1, "not compared": 0,
		}},
		{"other-storms", OtherStorms{
			Setup: small, Storms: []string{"get", "write", "watch", "abandoned-table"}, Routes: []string{"direct", "seawall"}, Duration: time.Second,
			ObjectKB: 1, GetInterval: time.Second, WriteRate: 10, ChangeRate: 10,
		}.Measure, map[string]int{
			"| Probes failed | 0 |": 4, "| at most 5x": 4, "| at most 15 s": 4, "| patient agents: ": 1, "| patient agents: 0": 0,
			"| The culprit's leader leases late": 4, "requests served, of 10 | 10 | direct: 10 |": 3, "| Events delivered | 100 | direct: 100 |": 1,
		}},
		// Growth is left out, because it waits for garbage collections at any size.
		{"mirror", Mirror{
			Setup: Setup{Nodes: 40, Pods: 10, Baseline: baseline, Hasty: true}, Experiments: []string{MirrorStorm, MirrorInformers},
			Variants: []string{"own-node"}, StormFor: time.Second, SyncTimeout: time.Minute,
		}.Measure, map[string]int{
			"| LISTs served | 100% |": 1, "| Informers synced, of 40 | 40 |": 1, "never": 0,
		}},
		{"reconnect", Reconnect{Setup: Setup{Nodes: 100, Baseline: time.Second, Hasty: true}, Clients: 200, Seed: 1}.Measure,
			map[string]int{"none in any run: met": 2, "missed": 0}},
		{"replicas", storm.AgainstOneSeawall,
			map[string]int{"| Probes failed | 0 | one seawall: 0 |": 1, "| at most 1.5x": 1, "| The culprit's leader leases late": 1}},
		{"list-storm", storm.Measure,
			map[string]int{"|  | direct | tuned APF, one seat |": 1, "| Storm: LISTs served | 10 of 10 (100%) | 10 of 10 (100%) |": 1}},
		{"informers", Informers{Setup: small, Services: 1, SyncTimeout: time.Minute}.Measure,
			map[string]int{"| at most 1.2x": 1, "| Pairs that did not sync | 0 | direct: 0 |": 1, "did not load | 0 | direct: 0 |": 1}},
		{"cold-reviews", ColdReviews{small}.Measure,
			map[string]int{"| Reviews answered, of 20 | 20 | direct: 20 | 1x | at least 0.8x: met |": 1}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			var progress strings.Builder
			sections, err := tt.measure(t.Context(), Run{Progress: report.NewProgress(&progress), Rounds: 1})
			text := progress.String() + report.Markdown("", sections)
			if t.Log(text); err != nil || strings.Contains(text, "NaN") {
				t.Fatalf("it ended with %v, or has a figure that is no number", err)
			}
			for want, count := range tt.want {
				if got := strings.Count(text, want); got != count {
					t.Errorf("the output has %q %d times, want %d", want, got, count)
				}
			}
		})
	}
}
