package capacity

import (
	"testing"
	"time"
)

func TestAShareBelowASeatBecomesIdleTime(t *testing.T) {
	for _, tt := range []struct {
		limit, wanted, unheard int
		others                 float64
		kept                   bool
		seats                  int
		rest                   time.Duration
	}{
		{limit: 1, wanted: 500, seats: 1},
		{limit: 1, wanted: 500, others: 2, seats: 1, rest: 2 * time.Second},
		{limit: 1, wanted: 500, unheard: 2, seats: 1, rest: 2 * time.Second},
		{limit: 6, wanted: 500, others: 12, kept: true, seats: 6},
		{limit: 6, wanted: 500, others: 12, seats: 2},
		{limit: 3, wanted: 500, others: 3, seats: 2, rest: time.Second / 3},
		{limit: 9, wanted: 0, others: 8, seats: 1},
	} {
		tracker := New(Tolerances{tolerance, tolerance})
		tracker.upstreams = []*tracked{{Upstream: Upstream{Ready: func() bool { return true }}, limit: limit{seats: tt.limit}}}
		var size Size
		tracker.OnResize(func(s Size) { size = s })
		tracker.Divide(tt.wanted, Others{Demand: tt.others, Unheard: tt.unheard, Kept: tt.kept})
		if rest := tracker.Rest(time.Second); size.HeavySeats != tt.seats || (rest-tt.rest).Abs() > time.Microsecond {
			t.Errorf("%+v: %d seats, and a rest of %v", tt, size.HeavySeats, rest)
		}
	}
}

func TestReplicasWithOtherApiserversDivideNothing(t *testing.T) {
	tracker := New(Tolerances{tolerance, tolerance})
	tracker.upstreams = []*tracked{{Upstream: Upstream{Ready: func() bool { return true }}, limit: limit{seats: 6}}}
	var size Size
	tracker.OnResize(func(s Size) { size = s })
	alone := size
	tracker.Divide(500, Others{Heard: 1, Unheard: 1, Demand: 6, Apart: true})
	// A write through any replica still wakes this apiserver's watchers.
	if size != alone || tracker.Rest(time.Second) != 0 || tracker.Replicas() != 3 {
		t.Errorf("%+v of %+v among %d replicas, and a rest of %v", size, alone, tracker.Replicas(), tracker.Rest(time.Second))
	}
}
