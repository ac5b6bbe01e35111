package follow_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"seawall.dev/seawall/proxy/internal/mirror/follow"
	"seawall.dev/seawall/proxy/internal/mirror/mirrortest"
)

// run opens a copy, and returns it with a way to see why it has ended, if it has.
func run(t *testing.T, apiservers func() []follow.Apiserver) (_ *follow.Copy, ending func() error) {
	t.Helper()
	c, err := follow.Open(t.Context(), follow.Config{
		Resource: mirrortest.Pods, Apiservers: apiservers, Loading: make(chan struct{}, 1), Reserve: func(int64) bool { return true },
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx, end := context.WithCancelCause(context.Background())
	go func() { end(c.Run(t.Context())) }()
	t.Cleanup(func() { <-ctx.Done() })
	return c, func() error { return context.Cause(ctx) }
}

func prove(t *testing.T, c *follow.Copy) bool {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
	defer cancel()
	moment := time.Now()
	time.Sleep(time.Microsecond) // virtual time would otherwise give the proof the same moment
	return c.Prove(ctx, moment)
}

func TestAProofHoldsOnlyOnceEveryEarlierWriteHasCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := new(mirrortest.Apiserver)
		c, _ := run(t, a.Apiservers)
		if revision := a.WriteElsewhere(); !prove(t, c) || c.Store.Latest().Revision != revision {
			t.Fatal("a quiet copy was not brought up to date by a bookmark")
		}
		a.Stalled.Store(true)
		a.Put("p", "n", 0)
		if prove(t, c) {
			t.Fatal("a stalled watch was taken for a quiet one")
		}
		a.Stalled.Store(false)
		if !prove(t, c) || c.Store.Latest().Get("a/p") == nil {
			t.Error("the copy did not recover")
		}
	})
}

func TestReadersShareProofs(t *testing.T) {
	requestsFor := func(readers int) (requests int64) {
		synctest.Test(t, func(t *testing.T) {
			a := new(mirrortest.Apiserver)
			c, _ := run(t, a.Apiservers)
			for range readers {
				a.WriteElsewhere()
				go func() {
					if !prove(t, c) {
						t.Error("a reader got no proof")
					}
				}()
				time.Sleep(5 * time.Second / time.Duration(readers))
			}
			time.Sleep(5 * time.Second)
			requests = a.Requests.Load()
		})
		return requests
	}
	if few, many := requestsFor(100), requestsFor(1000); many > few+few/10 {
		t.Errorf("100 readers cost %d requests, and 1,000 cost %d", few, many)
	}
}

func TestACopyLeavesAnApiserverWhoseWatchIsStuck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck, healthy := new(mirrortest.Apiserver), new(mirrortest.Apiserver)
		both := []follow.Apiserver{{Host: "stuck", Transport: stuck}, {Host: "healthy", Transport: healthy}}
		stuck.Stalled.Store(true)
		c, _ := run(t, func() []follow.Apiserver {
			if stuck.Loads.Load() == 0 {
				return both[:1]
			}
			return both
		})
		stuck.Put("p", "n", 0)
		healthy.Put("p", "n", 0)
		if time.Sleep(30 * time.Second); !prove(t, c) || c.Store.Latest().Len() != 1 {
			t.Error("it stayed")
		}
	})
}

// restoreUnseen leaves the revision where it was, and no apiserver is ever missing.
func restoreUnseen(a *mirrortest.Apiserver) {
	a.Restore(2)
	a.Restart()
	a.Put("other", "n", 0)
}

func TestAnInterruptedCopyAnswersNobodyUntilItIsCompared(t *testing.T) {
	for name, restored := range map[string]bool{"restored": true, "only restarted": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a := new(mirrortest.Apiserver)
				a.Put("p", "n", 0)
				c, _ := run(t, a.Apiservers)
				revision := a.Put("p", "n", 1)
				time.Sleep(5 * time.Second)
				if restored {
					restoreUnseen(a)
				} else {
					a.Restart()
				}
				if time.Sleep(20 * time.Millisecond); c.Current(time.Now().Add(-time.Minute)) {
					t.Error("it goes on answering")
				}
				if prove(t, c) == restored || a.Loads.Load() != 2 {
					t.Errorf("after %d LISTs, it has ended: %t", a.Loads.Load(), c.Ended())
				}
				if !restored && c.Store.Oldest() != revision {
					t.Errorf("it still answers for revision %d, which was not compared", c.Store.Oldest())
				}
			})
		})
	}
}

func TestAWatchThatKeepsBreakingCostsFewLISTs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := new(mirrortest.Apiserver)
		c, _ := run(t, a.Apiservers)
		for range 600 {
			a.Put("p", "n", 0)
			time.Sleep(100 * time.Millisecond)
			a.CutWatches()
		}
		if !c.Ended() || a.Loads.Load() > 10 {
			t.Errorf("after %d LISTs, it has ended: %t", a.Loads.Load(), c.Ended())
		}
	})
}

func TestWatchersAreNotLeftSilentBehindAnotherCopysLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, loading := new(mirrortest.Apiserver), make(chan struct{}, 1)
		c, err := follow.Open(t.Context(), follow.Config{Resource: mirrortest.Pods, Apiservers: a.Apiservers, Loading: loading, Reserve: func(int64) bool { return true }})
		if err != nil {
			t.Fatal(err)
		}
		loading <- struct{}{}
		time.AfterFunc(time.Second, a.CutWatches)
		start := time.Now()
		if err := c.Run(t.Context()); !errors.Is(err, follow.ErrDiverged) || time.Since(start) > 15*time.Second {
			t.Errorf("it ended after %v: %v", time.Since(start), err)
		}
		time.Sleep(time.Second) // the apiserver's watch ends
	})
}

func TestACopyThatMayNotBeWatchedNeverOpens(t *testing.T) {
	a := new(mirrortest.Apiserver)
	a.ForbiddingWatches.Store(true)
	_, err := follow.Open(t.Context(), follow.Config{Resource: mirrortest.Pods, Apiservers: a.Apiservers})
	if !apierrors.IsForbidden(err) || a.Loads.Load() > 0 {
		t.Errorf("after %d LISTs: %v", a.Loads.Load(), err)
	}
}

func TestWatchesThatRunToTheirEndCostNoLIST(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := new(mirrortest.Apiserver)
		c, _ := run(t, a.Apiservers)
		time.Sleep(11 * time.Minute)
		for range 20 {
			a.WriteElsewhere()
			time.Sleep(7 * time.Second)
		}
		if !prove(t, c) || a.Loads.Load() != 1 {
			t.Errorf("it took %d", a.Loads.Load())
		}
	})
}

func TestWhatEndsACopy(t *testing.T) {
	is := func(wanted error) func(error) bool { return func(err error) bool { return errors.Is(err, wanted) } }
	outage := func(meanwhile func(*mirrortest.Apiserver)) func(*mirrortest.Apiserver) {
		return func(a *mirrortest.Apiserver) {
			a.Down.Store(true)
			time.Sleep(10 * time.Minute)
			meanwhile(a)
			a.Down.Store(false)
		}
	}
	for name, tt := range map[string]struct {
		fault func(*mirrortest.Apiserver)
		ended func(error) bool
	}{
		"not a long outage": {outage(func(a *mirrortest.Apiserver) { a.WriteElsewhere() }), is(nil)},
		"not a moment of refusals": {func(a *mirrortest.Apiserver) {
			a.Forbidding.Store(true)
			time.Sleep(9 * time.Second)
			a.Forbidding.Store(false)
		}, is(nil)},
		"a grant that is withdrawn": {func(a *mirrortest.Apiserver) { a.Forbidding.Store(true) }, apierrors.IsForbidden},
		"a grant to watch that is withdrawn": {func(a *mirrortest.Apiserver) {
			a.ForbiddingWatches.Store(true)
			a.Restart()
		}, apierrors.IsForbidden},
		"not a restart that loses no event": {(*mirrortest.Apiserver).Restart, is(nil)},
		"a restart after a write that was not seen": {func(a *mirrortest.Apiserver) {
			a.WriteElsewhere()
			a.Restart()
		}, is(follow.ErrDiverged)},
		"a restart with other features": {func(a *mirrortest.Apiserver) { a.NoWatchList.Store(true); a.Restart() }, is(follow.ErrDiverged)},
		"a restore behind a balancer":   {restoreUnseen, is(follow.ErrDiverged)},
		"a watch that hangs":            {func(a *mirrortest.Apiserver) { a.Hung.Store(true); a.WriteElsewhere() }, is(context.DeadlineExceeded)},
		"a watch that stays silent":     {func(a *mirrortest.Apiserver) { a.Stalled.Store(true); a.WriteElsewhere() }, is(follow.ErrUnproved)},
		"a restore":                     {func(a *mirrortest.Apiserver) { a.Restore(2) }, is(follow.ErrDiverged)},
		"a restore that other writes have made up for": {outage(func(a *mirrortest.Apiserver) {
			a.Restore(2)
			a.WriteElsewhere()
			a.WriteElsewhere()
		}), is(follow.ErrDiverged)},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				a := new(mirrortest.Apiserver)
				a.Put("p", "n", 0)
				a.Put("p", "n", 1)
				c, ending := run(t, a.Apiservers)
				time.Sleep(5 * time.Second)
				tt.fault(a)
				time.Sleep(3 * time.Minute)
				if !tt.ended(ending()) || prove(t, c) != (ending() == nil) {
					t.Errorf("it ended with %v, and was last proved %v ago", ending(), time.Since(c.Proved()))
				}
			})
		})
	}
}
