package fairqueue

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func weighing(workload string, weight float64) Claim {
	return Claim{Workload: workload, Need: Need{Weight: weight, ParkAfter: time.Second}}
}

func waitOf(t *testing.T, p *Pool, claim Claim) time.Duration {
	t.Helper()
	start := time.Now()
	mustAcquire(t, p, claim)
	return time.Since(start)
}

func TestALargeClaimNeedsOnlySomeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(2, 1)
		for range 7 {
			mustAcquire(t, p, weighing("small", 0.25))
		}
		if waitOf(t, p, weighing("large", 50)) != 0 || waitOf(t, p, weighing("next", 0.1)) != time.Second {
			t.Error("it waited, or left room")
		}
	})
}

func TestAWorkloadGetsTheNumberOfSeatsNearestToTheLimit(t *testing.T) {
	for weight, want := range map[float64]int{0.9: 1, 0.6: 2, 0.3: 3, 5: 1} {
		synctest.Test(t, func(t *testing.T) {
			p, seated := newPool(1, 1), 0
			for waitOf(t, p, weighing("w", weight)) == 0 {
				seated++
			}
			if seated != want {
				t.Errorf("%d of weight %v, want %d", seated, weight, want)
			}
		})
	}
}

func TestParkedSeatsCountUntilTheCalmHasLasted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(1, 1)
		mustAcquire(t, p, weighing("parked", 1))
		time.Sleep(2 * time.Second)
		p.CountParked(time.Now().Add(time.Minute))
		if wait := waitOf(t, p, weighing("second", 1)); wait != time.Minute {
			t.Errorf("behind a parked seat it waited %v", wait)
		}
		p.CountParked(time.Now().Add(time.Minute))
		if wait := waitOf(t, p, weighing("third", 1)); wait != time.Minute+time.Second {
			t.Errorf("behind a held seat it waited %v", wait)
		}
	})
}

func TestAnyMixOfWeightsLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, random := New(Config{Shares: []int{1, 2}, MaxQueued: 1000, MaxWait: time.Hour, Limits: Limits{Seats: 5, Guaranteed: 1, Bytes: 100}}), rand.New(rand.NewPCG(1, 2))
		need := func() Need {
			return Need{Weight: random.ExpFloat64(), Bytes: random.Int64N(20), ParkAfter: time.Second, Work: time.Duration(random.Int64N(1e9)), Tolerance: time.Second}
		}
		var all sync.WaitGroup
		for range 500 {
			renewed, reweighed, hold, result := need(), need(), time.Duration(random.IntN(2000))*time.Millisecond, random.IntN(4)
			claim := Claim{Level: random.IntN(2), Workload: string(rune('a' + random.IntN(4))), Need: need(), Renew: func() Need { return renewed }}
			all.Go(func() {
				p.Delay(claim)
				seat, err := p.Acquire(t.Context(), claim)
				if err != nil {
					t.Error(err)
					return
				}
				switch time.Sleep(hold); result {
				case 0:
					seat.ReleaseAfter(hold, reweighed)
				case 1:
					seat.Park()
				case 2:
					p.CountParked(time.Now().Add(hold / 10))
				}
				seat.Reweigh(reweighed)
				seat.Release()
			})
		}
		all.Wait()
		time.Sleep(time.Minute)
		p.State()
		for _, f := range append(p.levels, &p.root) {
			if f.held != 0 || f.open != 0 || f.bytes != 0 || f.backlog != 0 || len(f.children) != 0 || len(p.due) != 0 || p.working != 0 || p.tolerated != 0 {
				t.Errorf("an idle pool keeps %+v", f)
			}
		}
	})
}

func TestSmallSeatsDoNotKeepALargerOneFromItsLevelsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(Config{Shares: []int{4, 1}, MaxQueued: 100, MaxWait: time.Second, Limits: Limits{Seats: 0.125, Guaranteed: 1}})
		p.Force(Claim{Level: 0}) // as heartbeats do, it leaves no room
		ctx, stop := context.WithCancel(t.Context())
		var lookups sync.WaitGroup
		for i := range 40 {
			lookups.Go(func() {
				for ctx.Err() == nil {
					seat, _ := p.Acquire(ctx, Claim{Level: 1, Workload: strconv.Itoa(i % 2), Need: Need{Weight: 0.02}})
					time.Sleep(time.Duration(10+i) * time.Millisecond)
					seat.Release()
				}
			})
		}
		time.Sleep(time.Second)
		if _, err := p.Acquire(ctx, Claim{Level: 1, Workload: "operator", Need: Need{Weight: 0.15}}); err != nil {
			t.Error(err)
		}
		stop()
		lookups.Wait()
	})
}

func TestLargeSeatsNeverOverfillTheirLevelsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := New(Config{Shares: []int{25, 20, 55}, MaxQueued: 100, MaxWait: 4 * time.Second, Limits: Limits{Seats: 2, Guaranteed: 1}})
		ctx, stop := context.WithCancel(t.Context())
		var fleets sync.WaitGroup
		for i := range 5 {
			fleets.Go(func() {
				for ctx.Err() == nil {
					seat, _ := p.Acquire(ctx, Claim{Workload: strconv.Itoa(i)})
					time.Sleep(time.Duration(300+i) * time.Millisecond)
					seat.Release()
				}
			})
		}
		time.Sleep(time.Second)
		if _, err := p.Acquire(ctx, Claim{Level: 1}); err != nil {
			t.Error(err)
		}
		stop()
		fleets.Wait()
	})
}
