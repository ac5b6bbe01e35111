package capacity

import "sync"

const wholeSeat = 1000

// A Place is a heavy load's room on one upstream.
type Place struct {
	// Upstream is empty if there is none. Seats is its limit, for all replicas together.
	Upstream string
	Seats    int
	// Crowded notes that other replicas' loads had taken the room.
	Crowded func()
	// Leave ends it. Calling it again does nothing.
	Leave func()
}

// Place counts a load, which weighs part of a seat, against the upstream with the most
// room. A patient load is under the tolerance for first loads.
func (t *Tracker) Place(weight float64, patient bool) Place {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.resize()
	if len(t.upstreams) == 0 {
		return Place{Seats: 1, Crowded: func() {}, Leave: func() {}}
	}
	t.upstreams = append(t.upstreams[1:], t.upstreams[0]) // equals take turns
	best := t.upstreams[0]
	for _, u := range t.upstreams[1:] {
		if u.Ready() && !best.Ready() || u.Ready() == best.Ready() && u.inFlight*best.limit.seats < best.inFlight*u.limit.seats {
			best = u
		}
	}
	count := func(sign int) {
		best.inFlight += sign * max(1, int(weight*wholeSeat))
		if !patient {
			best.impatient += sign
		}
	}
	count(1)
	if best.idle {
		best.wake()
	}
	return Place{
		Upstream: best.Name, Seats: best.limit.seats,
		Crowded: func() { t.change(func() { best.crowded = true }) },
		Leave: sync.OnceFunc(func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			count(-1)
		}),
	}
}

// seatsInUse rounds down, since the last load to be let in may overfill the seats.
func (u *tracked) seatsInUse() int {
	if u.inFlight == 0 {
		return 0
	}
	return max(1, u.inFlight/wholeSeat)
}

func (u *tracked) onlyFirstLoads() bool { return u.inFlight > 0 && u.impatient == 0 }
