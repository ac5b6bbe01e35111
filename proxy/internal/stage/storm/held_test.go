package storm

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// Python takes seconds to decode a large LIST, and so watches too late to pass for an informer.
func TestFirstLoadsAreHeldUntilTheirFleetReallyRepeats(t *testing.T) {
	for name, tt := range map[string]struct {
		next      string
		allServed bool
	}{"slow informers": {resume, true}, "pollers": {list, false}} {
		synctest.Test(t, func(t *testing.T) {
			const clients = 100
			r := newRig(t)
			var served atomic.Int32
			for i := range clients {
				r.clients.Go(func() {
					if r.load(sharedAccount(i), list, 1, 0) {
						served.Add(1)
						r.sleep(10 * time.Second)
						r.load(sharedAccount(i), tt.next, 1, 0)
					}
				})
			}
			if r.clients.Wait(); (served.Load() == clients) != tt.allServed {
				t.Errorf("%s: %d of %d first loads were served", name, served.Load(), clients)
			}
		})
	}
}
