package rules

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// keeping returns a rig that saves its budgets in path until stop is called.
func keeping(t *testing.T, path, limit string) (_ *rig, stop func()) {
	r := newRig(t).rules(`{name: r, match: {}, limit: {` + limit + `}}`)
	ctx, cancel := context.WithCancel(t.Context())
	var saving sync.WaitGroup
	run := r.KeepIn(path, stagetest.Log)
	saving.Go(func() { run(ctx) })
	t.Cleanup(saving.Wait)
	return r, func() { cancel(); saving.Wait() }
}

func TestARestartRefillsNoSlowBudget(t *testing.T) {
	for _, tt := range []struct {
		name, limit string
		// It crashes so long after the last request, unless it stops, and is then down.
		running, down time.Duration
		stops         bool
		want          int
	}{
		{"a scarce one, at once", "per: rule, requests: 5, every: 10m", 0, 0, false, 0},
		{"it refills meanwhile", "per: workload, requests: 5, every: 10m", 0, 4 * time.Minute, false, 2},
		{"a client's, after a save", "per: client, requests: 5, every: 10m", saveInterval + time.Second, 0, false, 0},
		{"a client's, at a stop", "per: client, requests: 5, every: 10m", 0, 0, true, 0},
		{"one on cost", "per: rule, cost: 5ms, every: 10m", 0, 0, true, 0},
		{"a quick one is not kept", "per: rule, requests: 5, every: 10s", 0, 0, true, 5},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				path, survivor := filepath.Join(t.TempDir(), "budgets"), filepath.Join(t.TempDir(), "budgets")
				r, stop := keeping(t, path, tt.limit)
				r.admitted(agent, deleteNode, 0, http.StatusOK)
				time.Sleep(tt.running)
				if tt.stops {
					stop()
				}
				_ = os.Rename(path, survivor) // there may be none
				stop()
				time.Sleep(tt.down)
				r, _ = keeping(t, survivor, tt.limit)
				if got := r.admitted(agent, deleteNode, 0, http.StatusOK); got != tt.want {
					t.Errorf("%d were admitted after the restart, want %d", got, tt.want)
				}
			})
		})
	}
}

func TestTheSavedFormatIsRead(t *testing.T) {
	for content, want := range map[string]int{
		`[{"Budget":{"Rule":"r","Per":"rule","Size":5,"Every":600000000000},"Left":2.5,"At":"2000-01-01T00:00:00Z"}]`: 2,
		// The clock was set back.
		`[{"Budget":{"Rule":"r","Per":"rule","Size":5,"Every":600000000000},"Left":1,"At":"2030-01-01T00:00:00Z"}]`: 1,
		`[{"Budget":{"Rule":"r","Per":"rule"}}]`: 5,
		`damaged`:                                5,
	} {
		synctest.Test(t, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "budgets")
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			r, _ := keeping(t, path, "per: rule, requests: 5, every: 10m")
			if got := r.admitted(agent, deleteNode, 0, http.StatusOK); got != want {
				t.Errorf("%s: %d were admitted, want %d", content, got, want)
			}
		})
	}
}

func TestADiskThatFailsOrHangsLosesNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failing, _ := keeping(t, filepath.Join(t.TempDir(), "missing", "budgets"), "per: rule, requests: 5, every: 720h")
		hanging := newRig(t).rules(`{name: r, match: {}, limit: {per: rule, requests: 5, every: 720h}}`)
		hanging.KeepIn(filepath.Join(t.TempDir(), "budgets"), stagetest.Log) // and nothing saves
		start := time.Now()
		for _, r := range []*rig{failing, hanging} {
			if got := r.admitted(agent, deleteNode, 0, http.StatusOK); got != 5 {
				t.Errorf("%d were admitted, want 5", got)
			}
		}
		if took := time.Since(start); took != 5*longestSave {
			t.Errorf("they took %v", took)
		}
	})
}

func TestWhatASpenderIsGrantedOfAScarceBudgetIsSavedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = "per: rule, requests: 5, every: 10m, spenders: {users: [envoy]}"
		path := filepath.Join(t.TempDir(), "budgets")
		r, _ := keeping(t, path, limit)
		if _, err := r.Spend(nil, []Order{{Rule: "r", Amount: 4}}, exchange.Gate{}); err != nil {
			t.Fatal(err)
		}
		restarted, _ := keeping(t, path, limit)
		if got := restarted.admitted(agent, deleteNode, 0, http.StatusOK); got != 1 {
			t.Errorf("%d were admitted after a crash, want 1", got)
		}
	})
}
