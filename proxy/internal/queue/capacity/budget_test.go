package capacity

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A worked machine is given all the work that the budget allows, while it is pressed.
type worked struct {
	*Tracker
	work atomic.Int64
	// delay returns what so much estimated work adds to a light read.
	delay           func(work time.Duration) time.Duration
	pressed         atomic.Bool
	probes, tooSlow atomic.Int32
}

func startWorked(t *testing.T, delay func(time.Duration) time.Duration) *worked {
	m := &worked{Tracker: New(Tolerances{tolerance, 10 * tolerance}), delay: delay}
	m.OnResize(func(size Size) { m.work.Store(int64(size.Work)) })
	go m.Follow(t.Context(), Upstream{Name: "a", Ready: func() bool { return true }, Cores: func() int { return 2 }, Probe: m.probe})
	time.Sleep(time.Second)
	return m
}

func (m *worked) probe(ctx context.Context) error {
	var delay time.Duration
	if m.pressed.Load() {
		delay = m.delay(m.budget())
	}
	if m.probes.Add(1); delay > 2*tolerance {
		m.tooSlow.Add(1)
	}
	select {
	case <-time.After(time.Millisecond + delay):
	case <-ctx.Done():
	}
	return nil
}

func (m *worked) budget() time.Duration { return time.Duration(m.work.Load()) }

func (m *worked) press(d time.Duration) {
	m.pressed.Store(true)
	defer m.pressed.Store(false)
	for range d / (10 * time.Millisecond) {
		m.Press()
		time.Sleep(10 * time.Millisecond)
	}
}

func TestWorkThatOnlyWaitsIsSoonLetThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := startWorked(t, func(time.Duration) time.Duration { return 0 })
		start := m.budget()
		if m.press(600 * time.Millisecond); m.budget() < 32*start || m.Strained() {
			t.Errorf("the budget went from %v to %v; strained = %v", start, m.budget(), m.Strained())
		}
		time.Sleep(time.Minute + 2*idleInterval)
		before := m.probes.Load()
		if time.Sleep(time.Minute); m.budget() != start || m.probes.Load()-before > 12 {
			t.Errorf("at rest the budget is %v, with %d probes a minute", m.budget(), m.probes.Load()-before)
		}
	})
}

func TestTheBudgetCorrectsPricesThatAreOff(t *testing.T) {
	for _, truth := range []float64{0.1, 1, 3} {
		synctest.Test(t, func(t *testing.T) {
			const cores = 2
			delay := func(work time.Duration) time.Duration { return time.Duration(float64(work) * truth / cores) }
			m := startWorked(t, delay)
			m.press(time.Minute)
			if got := delay(m.budget()); got < tolerance/2 || got > tolerance || m.tooSlow.Load() > 2 {
				t.Errorf("at %v times its price, work delays reads by %v, and %d were far too slow", truth, got, m.tooSlow.Load())
			}
		})
	}
}

func TestASickUpstreamKeepsAQuarterAndIsStrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := startWorked(t, func(time.Duration) time.Duration { return 200 * time.Millisecond })
		start := m.budget()
		if m.press(5 * time.Second); m.budget() != start/4 || !m.Strained() {
			t.Errorf("the budget went from %v to %v; strained = %v", start, m.budget(), m.Strained())
		}
		if time.Sleep(time.Minute); m.budget() != start || m.Strained() {
			t.Errorf("afterwards it is %v; strained = %v", m.budget(), m.Strained())
		}
	})
}

func TestTheBudgetDoesNotWaitForAnOverdueProbe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := startWorked(t, func(time.Duration) time.Duration { return time.Second })
		start := m.budget()
		if m.press(6 * tolerance); m.budget() != start/4 {
			t.Errorf("the budget went from %v to %v", start, m.budget())
		}
	})
}

func TestFirstLoadsHaveTheirOwnTolerance(t *testing.T) {
	for _, patient := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			m := startWorked(t, func(time.Duration) time.Duration { return 4 * tolerance })
			m.Place(0.5, true)
			m.Place(0.5, patient)
			if m.press(5 * time.Second); m.Strained() == patient {
				t.Errorf("all are first loads = %v, and strained = %v", patient, m.Strained())
			}
		})
	}
}

func TestARaisedBudgetFallsAtOnceWhenWorkHurts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var delay atomic.Int64
		m := startWorked(t, func(time.Duration) time.Duration { return time.Duration(delay.Load()) })
		start := m.budget()
		m.press(2 * time.Second)
		time.Sleep(2 * pressedFor)
		delay.Store(int64(2 * tolerance))
		m.pressed.Store(true) // it hurts, though it no longer fills the pools
		if time.Sleep(time.Second); m.budget() > start {
			t.Errorf("the budget is still %v", m.budget())
		}
	})
}
