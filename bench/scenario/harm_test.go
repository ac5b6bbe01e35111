package scenario

import (
	"testing"
	"time"

	"seawall.dev/seawall/bench/load"
	"seawall.dev/seawall/bench/report"
)

func TestHarmIsAFailureOrADelayBeyondBothLimits(t *testing.T) {
	took := func(ms time.Duration) harmRun { return harmRun{took: ms * time.Millisecond} }
	failed := harmRun{requests: load.Summary{Sent: 1, Failed: 1}}
	for _, tt := range []struct {
		name string
		// routes ends with seawall.
		routes []harmRun
		pass   bool
	}{
		{"at the ratio", []harmRun{took(1000), took(1500)}, true},
		{"beyond the ratio", []harmRun{took(1000), took(1501)}, false},
		{"at the delay", []harmRun{took(10), took(210)}, true},
		{"beyond the delay", []harmRun{took(10), took(211)}, false},
		{"refused at once", []harmRun{took(10), failed}, false},
		{"refused, with nothing to compare", []harmRun{failed}, false},
		{"broken directly", []harmRun{failed, took(10)}, false},
		{"a quick request held up", []harmRun{{quick: time.Millisecond}, {quick: time.Second}}, false},
		{"recovered in time", []harmRun{{recovery: &recovery{took: recoveryLimit}}}, true},
		{"recovered late", []harmRun{{recovery: &recovery{took: recoveryLimit + 1}}}, false},
		{"a victim named", []harmRun{{recovery: &recovery{stormsNamed: 1}}}, false},
	} {
		var runs harmRuns
		for _, run := range tt.routes {
			runs = append(runs, [][]harmRun{{run}})
		}
		missed, err := report.TableOf(runs.figures(tt.name)...).Missed, runs.checkDirect(tt.name)
		if (len(missed) == 0 && err == nil) != tt.pass {
			t.Errorf("%s: missed %q, error %v; want a pass: %t", tt.name, missed, err, tt.pass)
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
