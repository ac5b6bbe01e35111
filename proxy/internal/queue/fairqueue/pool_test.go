package fairqueue

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func newPool(seats int, shares ...int) *Pool {
	return New(Config{Shares: shares, MaxQueued: 1000, MaxWait: time.Hour, Limits: Limits{Seats: float64(seats)}})
}

func mustAcquire(t *testing.T, p *Pool, claim Claim) *Seat {
	t.Helper()
	seat, err := p.Acquire(t.Context(), claim)
	if err != nil {
		t.Fatal(err)
	}
	return seat
}

// A loop keeps a number of requests outstanding, each holding a seat for a time.
type loop struct {
	claim       Claim
	concurrency int
	hold        time.Duration
}

// seatShares runs the loops for a minute and returns each one's part of all
// seat time.
func seatShares(t *testing.T, p *Pool, loops []loop) []float64 {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	used := make([]atomic.Int64, len(loops))
	var total atomic.Int64
	var running sync.WaitGroup
	for i, l := range loops {
		for range l.concurrency {
			running.Go(func() {
				for ctx.Err() == nil {
					if seat, err := p.Acquire(ctx, l.claim); err == nil {
						time.Sleep(l.hold)
						seat.Release()
						used[i].Add(int64(l.hold))
						total.Add(int64(l.hold))
					}
				}
			})
		}
	}
	running.Wait()
	shares := make([]float64, len(loops))
	for i := range shares {
		shares[i] = float64(used[i].Load()) / float64(total.Load())
	}
	return shares
}

func TestSeatTimeIsSharedFairly(t *testing.T) {
	const short, long = 20 * time.Millisecond, 200 * time.Millisecond
	for _, tt := range []struct {
		name  string
		loops []loop
		want  []float64
	}{
		{"levels by share", []loop{{Claim{Level: 0}, 20, short}, {Claim{Level: 1}, 50, short}}, []float64{.75, .25}},
		{"workloads alike, however many clients", []loop{
			{Claim{Workload: "fleet", Client: "1"}, 30, short},
			{Claim{Workload: "fleet", Client: "2"}, 30, short},
			{Claim{Workload: "single"}, 8, short},
		}, []float64{.25, .25, .5}},
		{"clients alike, however eager", []loop{{Claim{Client: "loop"}, 100, short}, {Claim{Client: "calm"}, 8, short}}, []float64{.5, .5}},
		{"by time held, not by count", []loop{{Claim{Workload: "slow"}, 20, long}, {Claim{Workload: "quick"}, 20, short}}, []float64{.5, .5}},
	} {
		for _, seats := range []int{1, 4} {
			t.Run(fmt.Sprintf("%s/%d seats", tt.name, seats), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					for i, got := range seatShares(t, newPool(seats, 3, 1), tt.loops) {
						if got < tt.want[i]-.03 || got > tt.want[i]+.03 {
							t.Errorf("loop %d got %.2f of the seat time, want %.2f", i, got, tt.want[i])
						}
					}
				})
			})
		}
	}
}

func TestIdlenessEarnsNoCredit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(1, 1, 1)
		busy, late := loop{Claim{Level: 0}, 4, time.Second / 10}, loop{Claim{Level: 1}, 4, time.Second / 10}
		seatShares(t, p, []loop{busy})
		if got := seatShares(t, p, []loop{busy, late})[0]; got < .45 {
			t.Errorf("the level that had run alone got %.2f afterwards, want half", got)
		}
	})
}

func TestShareIsGuaranteedWhileLent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(Config{Shares: []int{1, 3}, MaxQueued: 10, MaxWait: time.Second, Limits: Limits{Seats: 8, Guaranteed: 8}})
		for range 8 {
			mustAcquire(t, p, Claim{Level: 1})
		}
		start := time.Now()
		for range 2 {
			mustAcquire(t, p, Claim{Level: 0})
		}
		if waited := time.Since(start); waited != 0 {
			t.Errorf("waited %v for guaranteed seats", waited)
		}
		for level := range 2 {
			if _, err := p.Acquire(t.Context(), Claim{Level: level}); !errors.Is(err, ErrTimeout) {
				t.Errorf("level %d past its share: %v, want a timeout", level, err)
			}
		}
	})
}

func TestOneWorkloadLeavesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(Config{Shares: []int{1}, MaxQueued: 10, MaxWait: time.Second, Limits: Limits{Seats: 4, PerWorkload: 3}})
		for range 3 {
			mustAcquire(t, p, Claim{Workload: "slow"})
		}
		if _, err := p.Acquire(t.Context(), Claim{Workload: "slow"}); !errors.Is(err, ErrTimeout) {
			t.Errorf("the last seat: %v, want a timeout", err)
		}
		mustAcquire(t, p, Claim{Workload: "other"})
	})
}

func TestFullQueueDropsFromTheFlood(t *testing.T) {
	flood := Claim{Workload: "agents", Client: "loop"}
	for name, bystander := range map[string]Claim{
		"another workload": {Workload: "exporter"},
		"a sibling":        {Workload: "agents", Client: "calm"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := New(Config{Shares: []int{1}, MaxQueued: 5, MaxWait: time.Hour, Limits: Limits{Seats: 1, PerWorkload: 1}})
				held := mustAcquire(t, p, flood)
				var dropped atomic.Int32
				wait := func(claim Claim) {
					go func() {
						seat, err := p.Acquire(t.Context(), claim)
						seat.Release()
						if errors.Is(err, ErrFull) && claim.Client == flood.Client && claim.Workload == flood.Workload {
							dropped.Add(1)
						} else if err != nil {
							t.Errorf("%+v: %v", claim, err)
						}
					}()
					synctest.Wait()
				}
				for range 8 {
					wait(flood)
				}
				wait(bystander)
				wait(flood)
				held.Release()
				synctest.Wait()
				if got := dropped.Load(); got != 5 {
					t.Errorf("dropped %d of the flood, want 5", got)
				}
			})
		})
	}
}

func TestRaisedLimitSeatsWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(1, 1)
		mustAcquire(t, p, Claim{})
		time.AfterFunc(time.Second, func() { p.SetLimits(Limits{Seats: 2, PerWorkload: 2}) })
		start := time.Now()
		mustAcquire(t, p, Claim{})
		if waited := time.Since(start); waited != time.Second {
			t.Errorf("waited %v, want 1s", waited)
		}
	})
}

func TestRandomTrafficKeepsBoundsAndLeavesNothing(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			const seats, maxQueued = 5, 12
			rng := rand.New(rand.NewPCG(seed, 0))
			p := New(Config{Shares: []int{5, 2, 1}, MaxQueued: maxQueued, MaxWait: 80 * time.Millisecond, Limits: Limits{Seats: seats, PerWorkload: seats - 1}})
			var inFlight atomic.Int32
			var running sync.WaitGroup
			for range 500 {
				claim := Claim{Level: rng.IntN(3), Workload: fmt.Sprint(rng.IntN(4)), Client: fmt.Sprint(rng.IntN(3)), Rank: rng.IntN(3)}
				hold, patience := time.Duration(rng.IntN(30))*time.Millisecond, time.Duration(rng.IntN(150))*time.Millisecond
				running.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					if seat, err := p.Acquire(ctx, claim); err == nil {
						if n := inFlight.Add(1); n > seats {
							t.Errorf("seed %d: %d in flight", seed, n)
						}
						time.Sleep(hold)
						if inFlight.Add(-1); claim.Rank == 0 {
							seat.Park()
							time.Sleep(hold)
						}
						seat.Release()
						seat.Release()
					}
				})
				time.Sleep(time.Duration(rng.IntN(3)) * time.Millisecond)
				p.change(func() {
					for _, level := range p.levels {
						if level.queued > maxQueued {
							t.Errorf("seed %d: %d queued", seed, level.queued)
						}
					}
				})
			}
			running.Wait()
			for _, level := range p.levels {
				if level.held != 0 || level.open != 0 || level.queued != 0 || len(level.children) != 0 || len(level.waiting) != 0 {
					t.Errorf("seed %d: an idle level keeps %+v", seed, level)
				}
			}
		})
	}
}

func TestUncontendedSeatAllocatesOnce(t *testing.T) {
	p, ctx := newPool(4, 1), t.Context()
	allocations := testing.AllocsPerRun(100, func() {
		seat, _ := p.Acquire(ctx, Claim{Workload: "w", Client: "c"})
		seat.Release()
	})
	if allocations > 1 {
		t.Errorf("%v allocations, want at most 1", allocations)
	}
}

func TestANewShareAdmitsAWaitingLevel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(Config{Shares: []int{3, 1}, MaxQueued: 10, MaxWait: time.Hour, Limits: Limits{Seats: 4, Guaranteed: 4}})
		for _, level := range []int{0, 0, 0, 1} {
			p.Force(Claim{Level: level})
		}
		time.AfterFunc(time.Second, func() { p.SetShares([]int{1, 1}) })
		start := time.Now()
		if _, err := p.Acquire(t.Context(), Claim{Level: 1}); err != nil || time.Since(start) != time.Second {
			t.Errorf("seated after %v, %v; want when the shares changed", time.Since(start), err)
		}
	})
}
