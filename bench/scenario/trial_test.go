package scenario

import (
	"slices"
	"testing"
	"time"

	"seawall.dev/seawall/bench/load"
)

func leasesWith(failed int) []probeResult {
	return []probeResult{{name: "Node leases", Summary: load.Summary{Sent: 10, Failed: failed, P99: time.Millisecond}}}
}

func TestOnlyFailuresThroughSeawallFailAListStorm(t *testing.T) {
	healthy, failing := leasesWith(0), leasesWith(1)
	for _, tt := range []struct {
		name  string
		trial *trial
		pass  bool
	}{
		{"healthy", &trial{protected: true, quiet: healthy, disturbed: healthy}, true},
		{"direct", &trial{quiet: healthy, disturbed: failing}, true},
		{"under load", &trial{protected: true, quiet: healthy, disturbed: failing}, false},
		{"in the baseline", &trial{protected: true, quiet: failing, disturbed: healthy}, false},
	} {
		if missed := (ListStorm{}).table([]*trial{tt.trial}).Missed; (len(missed) == 0) != tt.pass {
			t.Errorf("%s: missed %q, want a pass: %t", tt.name, missed, tt.pass)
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
