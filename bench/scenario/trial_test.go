package scenario

import (
	"errors"
	"slices"
	"testing"
	"time"

	"seawall.dev/seawall/bench/load"
)

func leasesWith(p99 time.Duration, failed int) []probeResult {
	summary := load.Summary{Sent: 10, Failed: failed, P99: p99}
	if failed > 0 {
		summary.Failures = map[load.Cause]load.Failures{load.TimedOut: {Count: failed, First: errors.New("late")}}
	}
	return []probeResult{{name: "Node leases", Summary: summary}}
}

func TestOnlyFailuresThroughSeawallFailATrial(t *testing.T) {
	healthy, failing := leasesWith(time.Millisecond, 0), leasesWith(time.Second, 1)
	for _, tt := range []struct {
		name  string
		trial trial
		pass  bool
	}{
		{"healthy", trial{protected: true, quiet: healthy, disturbed: healthy}, true},
		{"direct", trial{quiet: healthy, disturbed: failing}, true},
		{"under load", trial{protected: true, quiet: healthy, disturbed: failing}, false},
		{"in the baseline", trial{protected: true, quiet: failing, disturbed: healthy}, false},
	} {
		if err := tt.trial.judge(); (err == nil) != tt.pass {
			t.Errorf("%s: error = %v, want a pass: %t", tt.name, err, tt.pass)
		}
	}
}

func TestTheBestTuningKeepsLeasesHealthyBeforeItServesMost(t *testing.T) {
	run := func(route string, served int, slowdown time.Duration) listResult {
		return listResult{
			trial: trial{route: route, quiet: leasesWith(time.Millisecond, 0), disturbed: leasesWith(slowdown*time.Millisecond, 0)},
			lists: load.Summary{Sent: served},
		}
	}
	refusing, queueing := tunedPlans[0].name, tunedPlans[1].name
	for _, tt := range []struct {
		name string
		runs []listResult
		want string
	}{
		{"both healthy", []listResult{run(direct, 99, 1), run(refusing, 40, 2), run(queueing, 60, 5)}, queueing},
		{"one healthy", []listResult{run(refusing, 40, 2), run(queueing, 60, 6)}, refusing},
		{"neither healthy", []listResult{run(refusing, 40, 9), run(queueing, 60, 9)}, queueing},
		{"none ran", []listResult{run(direct, 99, 1)}, ""},
	} {
		if best, _ := bestTuned(tt.runs); best.route != tt.want {
			t.Errorf("%s: best = %q, want %q", tt.name, best.route, tt.want)
		}
	}
}

func TestOnlyStartsOfStormsAreReadFromTheLog(t *testing.T) {
	got := stormsInLog(`not JSON
{"msg":"storm started","workload":"agent","shape":"list pods","clients":12}
{"msg":"storm ended","workload":"agent"}
`)
	if want := []loggedStorm{{"storm started", "agent", "list pods", 12}}; !slices.Equal(got, want) {
		t.Errorf("storms = %v, want %v", got, want)
	}
}
