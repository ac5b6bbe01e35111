package scenario

import (
	"log/slog"
	"os"
	"testing"
	"time"

	"k8s.io/klog/v2"

	"seawall.dev/seawall/bench/load"
)

func TestMain(m *testing.M) {
	// client-go would log every fault that the scenarios cause.
	klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	load.BeHeartbeatsIfAsked()
	os.Exit(m.Run())
}

func TestFailover(t *testing.T) {
	flags := []string{"--rebalance-watches-after=2s", "--shutdown-delay-duration=500ms"}
	short := Failover{
		Setup:     Setup{Nodes: 1, SeawallFlags: flags},
		Informers: 40, Rate: 5, Rounds: 1, Hold: time.Second, Seed: 1, Untimed: true,
	}
	if err := short.Run(t.Context(), t.Output()); err != nil {
		t.Error(err)
	}
}

func TestReconnect(t *testing.T) {
	short := Reconnect{Setup: Setup{Nodes: 100}, Clients: 200, Baseline: time.Second, Seed: 1}
	if err := short.Run(t.Context(), t.Output()); err != nil {
		t.Error(err)
	}
}

func TestSoak(t *testing.T) {
	short := Soak{Setup: Setup{Nodes: 50}, LimitMiB: 64, Rate: 8, Duration: 21 * time.Second, Seed: 1, Brief: true}
	if err := short.Run(t.Context(), t.Output()); err != nil {
		t.Error(err)
	}
}
