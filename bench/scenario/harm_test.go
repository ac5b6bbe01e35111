package scenario

import (
	"maps"
	"slices"
	"testing"
	"time"

	"seawall.dev/seawall/bench/load"
)

// The cases left out wait for long, or need a control plane of their own.
func TestShortHonestCasesAreServed(t *testing.T) {
	wanted := map[string]int{"namespaces": 400, "webhook": 3, "impersonation": 40, "upload": 1, "slow-watch": 1}
	short := Harm{Setup: Setup{Nodes: 1, Hasty: true}, Cases: slices.Collect(maps.Keys(wanted)), Routes: []string{"seawall"}, WatchEvents: 20, WatchInterval: time.Millisecond}
	results, err := short.Compare(t.Context(), t.Output(), 1, func() {})
	if err != nil {
		t.Fatal(err)
	}
	served := map[string]int{}
	for _, r := range results {
		served[r.Name] = r.Seawall[0].Requests.Served()
	}
	for name, want := range wanted {
		if served[name] != want {
			t.Errorf("%s: %d requests served, want %d", name, served[name], want)
		}
	}
}

func TestHarmIsAFailureOrADelayBeyondBothLimits(t *testing.T) {
	took := func(ms time.Duration) []HarmRun { return []HarmRun{{Took: ms * time.Millisecond}} }
	failed := []HarmRun{{Requests: load.Summary{Sent: 1, Failed: 1}}}
	for _, tt := range []struct {
		name            string
		direct, seawall []HarmRun
		pass            bool
	}{
		{"at the ratio", took(1000), took(1500), true},
		{"beyond the ratio", took(1000), took(1501), false},
		{"at the delay", took(10), took(210), true},
		{"beyond the delay", took(10), took(211), false},
		{"refused at once", took(10), failed, false},
		{"refused, with nothing to compare", nil, failed, false},
		{"broken directly", failed, took(10), false},
		{"a quick request held up", []HarmRun{{Quick: time.Millisecond}}, []HarmRun{{Quick: time.Second}}, false},
		{"recovered in time", nil, []HarmRun{{Recovery: &Recovery{Took: RecoveryLimit}}}, true},
		{"recovered late", nil, []HarmRun{{Recovery: &Recovery{Took: RecoveryLimit + 1}}}, false},
		{"a victim named", nil, []HarmRun{{Recovery: &Recovery{StormsNamed: 1}}}, false},
	} {
		if err := (HarmResult{Routes: Routes[HarmRun]{tt.direct, tt.seawall}}).judge(); (err == nil) != tt.pass {
			t.Errorf("%s: error = %v, want a pass: %t", tt.name, err, tt.pass)
		}
	}
}

func TestABacklogLastsUntilTheLastLateOrFailedList(t *testing.T) {
	resumed := time.Now()
	late := load.Sample{Due: resumed.Add(-time.Second), Latency: 3 * time.Second}
	prompt := load.Sample{Due: resumed.Add(7 * time.Second), Latency: time.Millisecond}
	refused := load.Sample{Due: resumed.Add(6 * time.Second), Failed: true}
	for want, lists := range map[time.Duration][]load.Sample{0: {prompt}, 2 * time.Second: {late, prompt}, 6 * time.Second: {refused, late, prompt}} {
		if got := backlogAfter(resumed, lists); got != want {
			t.Errorf("it lasted %s, want %s", got, want)
		}
	}
}
