package capacity

import (
	"math"
	"time"
)

// Others is what is known of the other replicas.
type Others struct {
	Heard, Unheard int
	// Demand is the sum of what Divide returned to those that are heard.
	Demand float64
	// Kept says that a keeper bounds the heavy loads of all, so that none need be divided.
	Kept bool
	// Apart says that they have other apiservers, so that nothing is divided.
	Apart bool
}

// Divide gives this replica its part of the limits, which hold for all replicas together.
// wanted counts its loads that run or wait, and each unheard replica is taken to want as much.
func (t *Tracker) Divide(wanted int, others Others) (demand float64) {
	t.change(func() {
		seats := 0
		for _, u := range t.upstreams {
			seats += u.limit.seats
		}
		// It falls slowly, since a replica is often between two loads.
		t.demand = max(float64(min(wanted, seats)), t.demand*0.7)
		if t.demand < 0.2 {
			t.demand = 0
		}
		own := max(t.demand, 1) // an idle replica's next load must not starve
		t.share, demand = own/(own*float64(1+others.Unheard)+others.Demand), t.demand
		if t.apart = others.Apart; others.Kept || others.Apart {
			t.share = 1
		}
		t.replicas = 1 + others.Heard + others.Unheard
	})
	return demand
}

// portion returns the whole seats that carry this replica's share of a limit.
func (t *Tracker) portion(seats int) int { return max(1, int(math.Ceil(float64(seats)*t.share-1e-9))) }

// Rest returns how long a seat must stay idle after a load, to bring whole seats
// down to the share. Three replicas with one seat each would sink a small apiserver.
func (t *Tracker) Rest(worked time.Duration) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Duration(float64(worked) * (1/t.duty - 1))
}

// Replicas returns how many there are, this one included.
func (t *Tracker) Replicas() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.replicas
}

// OwnSeats returns how many seconds of heavy loads this replica may have done in each second.
func (t *Tracker) OwnSeats() float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	seats := float64(max(t.size.HeavySeats, 1)) * t.duty
	if t.share == 1 && !t.apart { // a keeper shares them out
		seats /= float64(t.replicas)
	}
	return seats
}
