package forecast

import (
	"testing"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

type rig struct {
	*Forecaster
	now time.Time
}

func newRig() *rig {
	r := &rig{now: time.Unix(1e9, 0)}
	r.Forecaster = New(Config{
		Seats: func() float64 { return 1 }, Now: func() time.Time { return r.now },
		Queue: pool.Queue{MaxWait: 5 * time.Second, FirstLoadWait: 50 * time.Second},
	})
	return r
}

func (r *rig) list(workload string, storming bool) exchange.Forecast {
	req := stagetest.Priced(stagetest.Pod("apps", workload, "pod"), "GET /api/v1/pods", 200*time.Millisecond)
	if req.Gate.Observing = true; storming {
		req.Spared = []exchange.Reason{exchange.DemoteStorm}
	}
	r.Foresee(req)
	return req.Forecast
}

func TestAStormGetsWhatIsSpareAndDelaysNobodyElse(t *testing.T) {
	r, served := newRig(), 0
	for tick := range 6000 { // a minute of 20 seconds' work a second
		r.now = r.now.Add(10 * time.Millisecond)
		if got := r.list("agent", true); !got.Refused {
			served++
		} else if got.Reason != exchange.Storm || got.Wait != 5*time.Second {
			t.Fatalf("the storm got %+v", got)
		}
		if tick%100 == 0 {
			if got := r.list("operator", false); got != (exchange.Forecast{}) {
				t.Fatalf("a bystander got %+v", got)
			}
		}
	}
	// The bystander takes 12 of the 60 seconds, and 5 are still queued.
	if want := 5 * (60 - 12 + 5); served < want-3 || served > want+3 {
		t.Errorf("%d of the storm were served, want about %d", served, want)
	}
}

func TestFirstLoadsWaitTheirTurn(t *testing.T) {
	r := newRig()
	for i := range 100 {
		if got := r.list("informers", false); got.Refused || (got.Wait-time.Duration(i)*200*time.Millisecond).Abs() > time.Millisecond {
			t.Fatalf("load %d got %+v", i, got)
		}
	}
	if r.now = r.now.Add(21 * time.Second); r.list("informers", false) != (exchange.Forecast{}) {
		t.Error("the backlog did not drain")
	}
}
