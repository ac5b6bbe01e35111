package fairqueue

import (
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func newExpiring(seats int, pressed func()) *Pool {
	return New(Config{
		Shares: []int{1}, MaxQueued: 1000, MaxWait: time.Hour, Lifetime: time.Second, Pressed: pressed, Limits: Limits{Seats: seats, PerWorkload: seats},
	})
}

func TestALargeClaimNeedsOnlySomeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(2, 1)
		for range 7 {
			mustAcquire(t, p, Claim{Weight: 0.25})
		}
		large := mustAcquire(t, p, Claim{Workload: "large", Weight: 50})
		if !p.Full() {
			t.Error("there is still room")
		}
		if large.Reweigh(0.1); p.Full() {
			t.Error("there is no room though it weighs less")
		}
	})
}

func TestSeatsExpireInProportionToTheirExcess(t *testing.T) {
	for weight, want := range map[float64]time.Duration{4: time.Second, 12: 3 * time.Second, 1e9: mostLifetimes * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			presses, start := 0, time.Now()
			p := newExpiring(4, func() { presses++ })
			expired := mustAcquire(t, p, Claim{Weight: weight})
			mustAcquire(t, p, Claim{Weight: 4})
			if expired.Release(); time.Since(start) != want || presses != 1 || !p.Full() {
				t.Errorf("behind %v seats it waited %v, want %v; pressed %d times", weight, time.Since(start), want, presses)
			}
		})
	}
}

func TestAnyMixOfWeightsLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, random := newExpiring(5, nil), rand.New(rand.NewPCG(1, 2))
		var all sync.WaitGroup
		for range 500 {
			claim := Claim{Workload: string(rune('a' + random.IntN(4))), Weight: random.ExpFloat64() * 2}
			hold, fate, reweighed := time.Duration(random.IntN(2000))*time.Millisecond, random.IntN(4), random.Float64()
			all.Go(func() {
				seat, err := p.Acquire(t.Context(), claim)
				if err != nil {
					t.Error(err)
					return
				}
				time.Sleep(hold)
				switch fate {
				case 0:
					return // it is left to expire
				case 1:
					seat.Park()
				}
				seat.Reweigh(reweighed)
				seat.Release()
			})
		}
		all.Wait()
		time.Sleep(mostLifetimes * time.Second)
		if p.Full() || p.root.held != 0 || len(p.levels[0].children) != 0 || p.expiring.oldest != nil {
			t.Errorf("%d parts of a seat are held by %d workloads", p.root.held, len(p.levels[0].children))
		}
	})
}
