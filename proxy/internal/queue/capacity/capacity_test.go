package capacity

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const tolerance = 25 * time.Millisecond

// A machine delays a light read once loads leave it no free core, as measured on
// a real apiserver: a little for the last core, and much for each load beyond.
type machine struct {
	usable, reported atomic.Int64
	seats            atomic.Int64
	tracker          *Tracker
	probeErr         error
}

func startMachine(t *testing.T, usable, reported int, tolerance time.Duration, probeErr error) *machine {
	m := &machine{probeErr: probeErr}
	m.usable.Store(int64(usable))
	m.reported.Store(int64(reported))
	m.tracker = New(Tolerances{tolerance, tolerance})
	m.tracker.OnResize(func(size Size) { m.seats.Store(int64(size.HeavySeats)) })
	go m.tracker.Follow(t.Context(), Upstream{
		Name: "a", Ready: func() bool { return true }, Cores: func() int { return int(m.reported.Load()) }, Probe: m.probe,
	})
	time.Sleep(time.Second)
	return m
}

func (m *machine) probe(ctx context.Context) error {
	m.tracker.mu.Lock()
	loads := int64(m.tracker.upstreams[0].seatsInUse())
	m.tracker.mu.Unlock()
	cores := m.usable.Load()
	latency := 2*time.Millisecond + time.Duration(max(0, loads+1-cores))*200*time.Millisecond/time.Duration(cores)
	select {
	case <-time.After(latency):
	case <-ctx.Done():
	}
	return m.probeErr
}

// load keeps up to demand loads in flight for a time, and returns the part of it
// for which they slowed light reads by more than twice the tolerance.
func (m *machine) load(demand int, duration time.Duration) (hurting float64) {
	const step, loadTime = 10 * time.Millisecond, 300 * time.Millisecond
	type running struct {
		done func()
		ends time.Time
	}
	var inFlight []running
	for range duration / step {
		for len(inFlight) > 0 && !time.Now().Before(inFlight[0].ends) {
			inFlight[0].done()
			inFlight = inFlight[1:]
		}
		for len(inFlight) < min(demand, int(m.seats.Load())) {
			inFlight = append(inFlight, running{m.tracker.Place(1, false).Leave, time.Now().Add(loadTime)})
		}
		if cores := int(m.usable.Load()); len(inFlight)+1-cores > cores/4 {
			hurting += float64(step) / float64(duration)
		}
		time.Sleep(step)
	}
	for _, load := range inFlight {
		load.done()
	}
	return hurting
}

func TestSmallApiserverIsProtectedFromTheFirstSecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if hurting := startMachine(t, 2, 2, tolerance, nil).load(500, time.Minute); hurting != 0 {
			t.Errorf("overloaded for %.1f%% of the time", 100*hurting)
		}
	})
}

func TestUntoldCoresAreFoundByRareTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := startMachine(t, 2, 0, tolerance, nil)
		if hurting := m.load(500, 10*time.Minute); hurting == 0 || hurting > .01 {
			t.Errorf("overloaded for %.2f%% of the time, want a little under 1%%", 100*hurting)
		}
	})
}

func TestLargeApiserverOpensQuicklyAndClosesWhenItSlows(t *testing.T) {
	for _, reported := range []int{64, 0} {
		synctest.Test(t, func(t *testing.T) {
			m := startMachine(t, 64, reported, tolerance, nil)
			if m.load(500, 2*time.Second); m.seats.Load() < 48 {
				t.Errorf("told of %d cores: %d seats after 2 s", reported, m.seats.Load())
			}
			if hurting := m.load(500, time.Minute); hurting > .02 || m.seats.Load() < 40 {
				t.Errorf("told of %d cores: %d seats, overloaded for %.1f%% of the time", reported, m.seats.Load(), 100*hurting)
			}
			m.usable.Store(8) // a neighbour takes the rest
			if m.load(500, 15*time.Second); m.seats.Load() > 9 {
				t.Errorf("told of %d cores: %d seats with 8 usable", reported, m.seats.Load())
			}
			m.usable.Store(64)
			if m.load(500, 3*time.Minute); m.seats.Load() < 40 {
				t.Errorf("told of %d cores: %d seats after the neighbour left", reported, m.seats.Load())
			}
		})
	}
}

func TestLimitMovesOnlyOnEvidence(t *testing.T) {
	for name, tt := range map[string]struct {
		cores, demand int
		tolerance     time.Duration
		probeErr      error
		least, most   int64
	}{
		"little demand":    {64, 3, tolerance, nil, 4, 4},
		"failing probes":   {64, 500, tolerance, errors.New("forbidden"), 1, 1},
		"a wide tolerance": {2, 500, 400 * time.Millisecond, nil, 3, 6},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := startMachine(t, tt.cores, tt.cores, tt.tolerance, tt.probeErr)
				if m.load(tt.demand, time.Minute); m.seats.Load() < tt.least || m.seats.Load() > tt.most {
					t.Errorf("%d seats, want %d to %d", m.seats.Load(), tt.least, tt.most)
				}
			})
		})
	}
}

func TestLoadsGoToReadyUpstreamsWithRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker, size := New(Tolerances{tolerance, tolerance}), Size{}
		tracker.OnResize(func(s Size) { size = s })
		membership, remove := context.WithCancel(t.Context())
		for name, ctx := range map[string]context.Context{"down": t.Context(), "a": t.Context(), "b": membership} {
			go tracker.Follow(ctx, Upstream{
				Name: name, Ready: func() bool { return name != "down" }, Cores: func() int { return 2 }, Probe: func(context.Context) error { return nil },
			})
		}
		synctest.Wait()
		first, second := tracker.Place(1, false).Upstream, tracker.Place(1, false)
		second.Leave()
		second.Leave()
		third := tracker.Place(1, false).Upstream
		if both := first + second.Upstream; size != (Size{2, 2, 4 * tolerance}) || both != "ab" && both != "ba" || third != second.Upstream {
			t.Errorf("%+v, placed on %s, and then on %s", size, both, third)
		}
		remove()
		time.Sleep(time.Second)
		if next := tracker.Place(1, false).Upstream; size != (Size{1, 1, 2 * tolerance}) || next != "a" {
			t.Errorf("without b: %+v, placed on %s", size, next)
		}
	})
}
