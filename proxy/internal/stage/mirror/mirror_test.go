package mirror

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
)

func TestACopyOpensForManyAllowedClientsAtRealCostAndClosesAfterThem(t *testing.T) {
	for name, tt := range map[string]struct {
		clients   int
		cost      time.Duration
		forbidden bool
		want      copies.State
	}{
		"a fleet":        {fleetSize, heavy, false, copies.Open},
		"too few":        {fleetSize - 1, heavy, false, ""},
		"at little cost": {fleetSize, exchange.LightCost, false, ""},
		"strangers":      {fleetSize, heavy, true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, "auto")
				r.forbidden.Store(tt.forbidden)
				for i := range 3000 { // for five minutes
					r.serve(r.request(i%tt.clients, anyState, tt.cost))
					time.Sleep(100 * time.Millisecond)
				}
				if got := r.state(); got != tt.want || r.apiserver.Loads.Load() > 1 {
					t.Fatalf("after %d loads the copy is %q, want %q", r.apiserver.Loads.Load(), got, tt.want)
				}
				if time.Sleep(3 * time.Minute); r.state() == copies.Open {
					t.Error("it stays open with no clients")
				}
			})
		})
	}
}

func TestLoadsThatAreQueuedWhenACopyOpensAreServedFromIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "auto")
		r.upstream = func(w http.ResponseWriter, req *exchange.Request) {
			if req.Client.Name == "0" {
				req.Sending()
			}
			select {
			case <-req.Context().Done():
			case <-time.After(4 * time.Second):
			}
			status.TooManyRequests("queue-timeout", "busy").Write(w, req)
		}
		var clients []*watcher
		for i := range 2 * fleetSize {
			clients = append(clients, r.watch(r.request(i, allPods, heavy)))
			time.Sleep(10 * time.Millisecond)
		}
		for _, c := range clients {
			<-c.done
		}
		if sent := clients[0]; sent.req.Mirror != noCopy || sent.Code != http.StatusTooManyRequests {
			t.Errorf("a load that had been sent is %q, with %d", sent.req.Mirror, sent.Code)
		}
		for i, c := range clients[1:fleetSize] {
			if c.req.Refusal != "" || c.Code != http.StatusOK || c.Header().Get("Retry-After") != "" || c.count(`"name":"p"`) != 1 {
				t.Errorf("client %d got %d %v %q", i+1, c.Code, c.Header(), &c.received)
			}
		}
	})
}

func TestAConsistentReadIsForwardedUntilItsLikeIsCostly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods").open()
		r.crowd()
		r.expect(allPods, heavy, exchange.Mirrored)
		r.expect("GET /api/v1/namespaces/a/pods", exchange.LightCost, alone)
		time.Sleep(time.Minute)
		r.expect(allPods, heavy, alone)
		r.congested.Store(true)
		r.expect("GET /api/v1/namespaces/a/pods", exchange.LightCost, exchange.Mirrored)
	})
}

func TestNothingIsServedStalerThanPromised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods").open()
		r.crowd()
		watching := r.watch(r.request(0, allPods+"?watch=1&resourceVersion=2", 0))
		r.apiserver.Stalled.Store(true)
		unseen := r.apiserver.Put("q", "n1", 0)
		r.expect(allPods, heavy, noProof)
		r.expect(fmt.Sprint(allPods, "?resourceVersion=", unseen), heavy, noProof)
		r.expect(anyState, heavy, exchange.Mirrored)
		time.Sleep(mostStale)
		r.expect(anyState, heavy, noProof)

		r.apiserver.Down.Store(true)
		if time.Sleep(time.Minute); watching.endedCleanly() {
			t.Error("a watch did not outlast a restart's time")
		}
		if time.Sleep(mostStaleWatch); !watching.endedCleanly() {
			t.Error("a watch stays open on a copy that is far behind")
		}
	})
}

func TestWhatChangesWhileARequestWaitsForItsProofStillCounts(t *testing.T) {
	for want, change := range map[exchange.Reason]func(*rig){
		unauthorized: func(r *rig) { r.forbidden.Store(true) },
		refused:      func(r *rig) { r.blocked.Store(true) },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, "pods").open()
			r.crowd()
			r.apiserver.WriteElsewhere()
			time.AfterFunc(100*time.Millisecond, func() { change(r) })
			r.expect(allPods, heavy, want)
		})
	}
}

func TestACopyThatOutgrowsItsMemoryIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods", func(c *copies.Config, _ *Config) { c.Memory = 5 << 20 }).open()
		watching := r.watch(r.request(0, allPods+"?watch=1&resourceVersion=2", 0))
		r.apiserver.Put("large", "n1", 1<<20)
		time.Sleep(5 * time.Second)
		r.expect(anyState, heavy, noCopy)
		if reserved, _ := r.config.Copies.Memory(); r.state() != copies.TooLarge || reserved != 0 || !watching.endedCleanly() {
			t.Errorf("the copy is %q, with %d bytes reserved", r.state(), reserved)
		}
	})
}

func TestBandwidthIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods", func(_ *copies.Config, c *Config) { c.Bandwidth = 1 << 20 })
		r.apiserver.Put("large", "n1", 1<<20)
		start := time.Now()
		for range 4 {
			r.open()
		}
		if took := time.Since(start); took < 3500*time.Millisecond || took > 4500*time.Millisecond {
			t.Errorf("4 MiB took %v at 1 MiB a second", took)
		}
	})
}

func TestAnotherWorkloadIsServedAheadOfAStormsBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods")
		r.apiserver.Put("large", "n1", largeAnswer)
		r.open()
		var storm []*watcher
		for i := range 60 {
			req := r.request(i, anyState, heavy)
			req.Storming, req.Level = true, exchange.Lowest
			storm = append(storm, r.watchStalled(req))
		}
		time.Sleep(100 * time.Millisecond)
		start := time.Now()
		if r.open(); time.Since(start) > 100*time.Millisecond {
			t.Errorf("it waited %v", time.Since(start))
		}
		time.Sleep(5 * time.Second)
		refusals := 0
		for _, w := range storm {
			<-w.stalled
			<-w.done
			if w.req.Refusal == busy.Reason && strings.Contains(w.received.String(), "accept gzip") {
				refusals++
			}
		}
		if refusals == 0 || refusals == len(storm) {
			t.Errorf("%d of %d were refused", refusals, len(storm))
		}
	})
}
