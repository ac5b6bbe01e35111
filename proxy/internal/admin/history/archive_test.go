package history

import (
	"context"
	"crypto/sha512"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

type rig struct {
	*Archive
	t      *testing.T
	table  *usage.Table
	stop   func()
	mu     sync.Mutex
	storms []storm.Storm
}

// open returns one that does not run yet.
func open(t *testing.T, dir string) *rig {
	r := &rig{t: t, table: usage.New(1<<14, time.Now)}
	r.Archive = New(Config{Dir: dir, MaxSize: 1 << 20, Log: stagetest.Log, Sources: Sources{Usage: r.table, Storms: func() []storm.Storm {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.storms
	}}}, prometheus.NewRegistry())
	return r
}

func run(t *testing.T, dir string) *rig {
	r := open(t, dir)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	r.stop = func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
	time.Sleep(time.Second / 2) // so that no request meets a tick
	return r
}

// ask sends one request in each second.
func (r *rig) ask(seconds int) {
	for i := range seconds {
		stagetest.Serve(r.table.Wrap(stagetest.Answer(http.StatusOK)), stagetest.Priced(stagetest.Pod("telemetry", "agent", fmt.Sprint("agent-", i%20)), "GET /api/v1/pods", time.Second))
		time.Sleep(time.Second)
	}
}

func (r *rig) since(span time.Duration) *policyv1.History {
	r.t.Helper()
	summary, err := r.Since(r.t.Context(), time.Now().Add(-span))
	if err != nil {
		r.t.Fatal(err)
	}
	return summary.Result()
}

func requestsIn(h *policyv1.History) (requests uint64) {
	for _, row := range h.Totals {
		requests += row.Tally.Requests
	}
	return requests
}

func TestACrashLosesAtMostAMinuteAndAShutdownNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := run(t, dir)
		r.ask(150)
		if all, recent, crashed := requestsIn(r.since(time.Hour)), requestsIn(r.since(time.Minute)), requestsIn(open(t, dir).since(time.Hour)); all != 150 || recent != 90 || crashed != 120 {
			t.Errorf("there are %d requests, %d in the last minutes, and %d on disk", all, recent, crashed)
		}
		r.stop()
		again := run(t, dir)
		again.ask(5)
		if h := again.since(time.Hour); requestsIn(h) != 155 || h.Totals[0].Tally.Cost != 155 || h.Totals[0].CostliestMinute != 60 || len(h.Gaps) > 0 {
			t.Errorf("after a restart: %v", h)
		}
	})
}

func TestAFailingDiskLosesOnlyHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "history")
		if err := os.WriteFile(dir, nil, 0o600); err != nil {
			t.Fatal(err)
		}
		r := run(t, dir)
		r.ask(60 * (maxUnwritten + 2))
		if h := r.since(time.Hour); requestsIn(h) != 60*maxUnwritten || !strings.Contains(strings.Join(h.Gaps, " "), "not being written") {
			t.Errorf("%d requests, and the gaps %q", requestsIn(h), h.Gaps)
		}
		if err := os.Remove(dir); err != nil {
			t.Fatal(err)
		}
		r.ask(60)
		if got := requestsIn(open(t, dir).since(time.Hour)); got != 60*maxUnwritten {
			t.Errorf("%d requests were written once the disk was back", got)
		}
	})
}

func TestDamageCostsTheRestOfOneFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		r := run(t, dir)
		r.ask(180)
		r.stop()
		files, _ := r.disk.files()
		sound, _ := os.ReadFile(files[0].path)
		flipped := append([]byte{}, sound...)
		flipped[len(flipped)-6] ^= 1
		for content, gaps := range map[string]int{string(sound[:len(sound)-20]): 0, string(flipped): 1} {
			if err := os.WriteFile(files[0].path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			if h := open(t, dir).since(time.Hour); requestsIn(h) != 120 || len(h.Gaps) != gaps {
				t.Errorf("%d requests, and the gaps %q", requestsIn(h), h.Gaps)
			}
		}
	})
}

func TestFilesStayWithinTheirSizeAndAge(t *testing.T) {
	start := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		maxSize int64
		oldest  time.Duration
	}{"size": {2 << 10, 0}, "age": {1 << 20, Kept}} {
		t.Run(name, func(t *testing.T) {
			d, last := &disk{dir: t.TempDir(), maxSize: c.maxSize}, start
			for ; last.Sub(start) < 2*Kept; last = last.Add(4 * time.Hour) {
				if err := d.write(&policyv1.History{From: timestamppb.New(last), Until: timestamppb.New(last.Add(time.Minute))}); err != nil {
					t.Fatal(err)
				}
			}
			files, _ := d.files()
			var size int64
			for _, f := range files {
				size += f.size
			}
			if age := last.Add(-4 * time.Hour).Sub(files[0].began); size > c.maxSize || age > Kept || age < c.oldest {
				t.Errorf("%d bytes reach back %s", size, age)
			}
		})
	}
}

func TestAStormIsKeptFromItsFirstRequestToItsLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := run(t, t.TempDir()), time.Now().Truncate(time.Second)
		name := func(storms ...storm.Storm) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.storms = storms
		}
		r.ask(5)
		row := r.table.Rows()[0]
		name(storm.Storm{Workload: row.Workload, Shape: row.Shape, Clients: 20, Cost: 3})
		r.ask(125)
		time.Sleep(30 * time.Second)
		name()
		time.Sleep(time.Minute)
		h := r.since(time.Hour)
		if len(h.Storms) != 1 || len(h.Events) != 2 {
			t.Fatalf("got %v", h)
		}
		if s := h.Storms[0]; s.Ongoing || !s.Start.AsTime().Equal(start) || between(s.Start, s.End) != 130*time.Second || s.Tally.Requests != 130 || s.PeakCost != 3 || len(s.Pods) != maxSamples {
			t.Errorf("got %v", s)
		}

		sum := NewSummary()
		sum.AddLater(&policyv1.History{Totals: h.Totals, Storms: h.Storms})
		sum.AddReplica(h)
		if both := sum.Result(); len(both.Storms) != 1 || both.Storms[0].Tally.Requests != 260 || requestsIn(both) != 260 || both.Replicas != 2 {
			t.Errorf("two replicas have %v", both)
		}
	})
}

func TestRowsPastTheBoundAreSummedUp(t *testing.T) {
	sum := NewSummary()
	for i := range 3 * gatheredRows {
		tally := &policyv1.Tally{Requests: 1, Cost: float64(i)}
		if i == 0 {
			tally.Outcomes = []*policyv1.OutcomeCount{{Outcome: policyv1.Outcome_OUTCOME_REFUSED, Reason: "block", Requests: 1}}
		}
		sum.AddLater(&policyv1.History{Totals: []*policyv1.Totals{{Workload: fmt.Sprint(i), Tally: tally}}})
	}
	h := sum.Result()
	if cheapest := h.Totals[len(h.Totals)-1]; len(h.Totals) != rowsOfASummary+1 || requestsIn(h) != 3*gatheredRows || cheapest.Workload != "0" {
		t.Errorf("%d rows have %d requests, and end with %v", len(h.Totals), requestsIn(h), cheapest)
	}
}

// The folder has what a release wrote of a storm.
func TestFormat1Opens(t *testing.T) {
	h := open(t, "testdata/format1").since(100 * 365 * 24 * time.Hour)
	if len(h.Gaps) > 0 || len(h.Storms) != 1 || requestsIn(h) != 130 || h.Totals[0].Workload != "system:serviceaccount:telemetry:agent" || len(h.Periods) != 3 {
		t.Errorf("got %v", h)
	}
}

func TestInventedShapesTakeLittleOfTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, t.TempDir())
		for i := range 200 {
			line := fmt.Sprintf("GET /apis/%x/v1/%x", sha512.Sum512([]byte{byte(i)}), sha512.Sum512([]byte{byte(i), 1}))
			stagetest.Serve(r.table.Wrap(stagetest.Answer(http.StatusForbidden)), stagetest.Priced(exchange.Nobody, line, time.Millisecond))
		}
		r.stop()
		if files, _ := r.disk.files(); sizeOf(files) > 2*shapeTextOfAWorkload || requestsIn(r.since(time.Hour)) != 200 {
			t.Errorf("%d bytes have %d requests", sizeOf(files), requestsIn(r.since(time.Hour)))
		}
	})
}
