package mirror

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	dto "github.com/prometheus/client_model/go"

	"k8s.io/apiserver/pkg/storage"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/mirror/audit"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestLoadsThatAreQueuedWhenACopyOpensAreServedFromIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "auto")
		r.congested.Store(true)
		r.upstream = func(w http.ResponseWriter, req *exchange.Request) {
			withdraw := req.Withdraw
			if req.Client.Name == "0" {
				req.Sending()
				withdraw = nil
			}
			select {
			case <-withdraw:
				req.Withdrawn = true
				return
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

func TestAWithdrawnLoadThatIsForwardedAfterAllKeepsItsTrueReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "auto")
		r.forbidden.Store(true)
		r.upstream = func(w http.ResponseWriter, req *exchange.Request) {
			if req.Withdrawn = req.Withdraw != nil; req.Withdrawn {
				key, _ := r.KeyOf(req)
				r.config.Copies.Open(key)
				return
			}
			stagetest.Answer(http.StatusForbidden)(w, req)
		}
		r.expect(allPods, heavy, unauthorized)
	})
}

func TestAHeavyLoadWhoseReviewFindsNoRoomIsNotForwarded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods").open()
		r.windowFull.Store(true)
		r.expect(anyState, heavy, refused)
		r.expect(anyState, exchange.LightCost, unauthorized)
	})
}

func TestALightLoadDoesNotWaitForACopyToLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods")
		r.congested.Store(true)
		r.expect("GET /api/v1/namespaces/a/pods", exchange.LightCost, alone)
	})
}

func TestUnderOverloadTheNewestLargeAnswersGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods")
		r.apiserver.Put("large", "n1", largeAnswer)
		r.open()
		var clients []*watcher
		for i := range answersPerTurn + 2 {
			clients = append(clients, r.watchStalled(r.request(i, anyState, heavy)))
			time.Sleep(10 * time.Millisecond)
		}
		older, newer := clients[answersPerTurn], clients[answersPerTurn+1]
		<-clients[0].stalled
		<-clients[0].done
		synctest.Wait()
		if older.Header().Get(servedHeader) != "" || newer.Header().Get(servedHeader) == "" {
			t.Errorf("the older has %v, and the newer %v", older.Header(), newer.Header())
		}
		for _, c := range clients[1:] {
			<-c.stalled
		}
	})
}

func TestNobodyWaitsForAProofWhenTheApiserverIsQuicker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods").open()
		for i := range 100 {
			storm := r.request(i, allPods, heavy)
			storm.Client.Workload, storm.Level = "other", exchange.Lowest
			if r.serve(storm); storm.Mirror != exchange.Mirrored {
				t.Fatalf("a storm's LIST is %q", storm.Mirror)
			}
		}
		for _, congested := range []bool{false, true} {
			r.congested.Store(congested)
			for _, query := range []func(revision int64) string{
				func(int64) string { return "" },
				func(int64) string { return "limit=1" },
				func(int64) string { return "watch=1&timeoutSeconds=1" },
				func(int64) string { return streamingList + "&timeoutSeconds=1" },
				func(revision int64) string { return fmt.Sprint("resourceVersion=", revision) },
				func(revision int64) string {
					return fmt.Sprint("resourceVersionMatch=Exact&resourceVersion=", revision)
				},
				func(revision int64) string {
					token, _ := storage.EncodeContinue("/a/o", "/", revision)
					return "limit=1&continue=" + token
				},
			} {
				line, start := allPods+"?"+query(r.apiserver.WriteElsewhere()), time.Now()
				if congested {
					r.expect(line, heavy, exchange.Mirrored)
				} else if r.expect(line, heavy, alone); time.Since(start) > time.Millisecond {
					t.Errorf("%s waited %v", line, time.Since(start))
				}
			}
		}
		r.congested.Store(false)
		r.expect(allPods, 2*proofTime, exchange.Mirrored)
	})
}

func TestACopyThatLosesItsPlaceIsLoadedAnewForTheRelists(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "auto")
		for i := range fleetSize {
			r.serve(r.request(i, anyState, heavy))
		}
		watching := r.open().watch(r.request(0, fromStart+likeInformer, 0))
		time.Sleep(time.Minute) // the demand that opened it is over
		r.apiserver.Down.Store(true)
		time.Sleep(time.Second)
		missed := r.apiserver.Put("missed", "n1", 0)
		r.apiserver.WriteElsewhere()
		r.apiserver.Restart()
		r.apiserver.Down.Store(false)

		relist := r.request(1, allPods+"?resourceVersion=2", heavy)
		if answer := r.serve(relist); relist.Mirror != exchange.Mirrored || !strings.Contains(answer.Body.String(), "missed") {
			t.Errorf("a relist is %q: %s", relist.Mirror, answer.Body)
		}
		r.expect(fromStart, 0, noRevision)
		r.expect(fmt.Sprint(allPods, "?resourceVersionMatch=Exact&resourceVersion=", missed), heavy, noRevision)
		if time.Sleep(time.Second); !watching.endedCleanly() || watching.count("missed") > 0 || r.apiserver.Loads.Load() != 2 {
			t.Errorf("after %d LISTs, the watch has %q", r.apiserver.Loads.Load(), &watching.received)
		}
	})
}

func TestNothingIsServedStalerThanPromised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods").open()
		r.congested.Store(true)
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

func TestAWorkloadThatTheApiserverKeepsWaitingIsMirroredForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods").open()
		r.upstream = func(_ http.ResponseWriter, req *exchange.Request) {
			req.Sending()
			time.Sleep(2 * proofTime)
			req.Responded(&http.Response{StatusCode: http.StatusOK})
		}
		r.expect(allPods, exchange.LightCost, alone)
		r.expect(allPods, exchange.LightCost, exchange.Mirrored)

		r.upstream = stagetest.Answer(http.StatusOK)
		other := r.request(1, allPods, exchange.LightCost)
		other.Client.Workload = "other"
		if r.serve(other); other.Mirror != alone {
			t.Errorf("another workload's LIST is %q", other.Mirror)
		}
		time.Sleep(slowFor)
		r.expect(allPods, exchange.LightCost, alone)
	})
}

// onWrite is an output that calls itself for each line.
type onWrite func()

func (f onWrite) Write(line []byte) (int, error) {
	f()
	return len(line), nil
}

func TestWhatChangesWhileARequestWaitsStillCounts(t *testing.T) {
	for want, change := range map[exchange.Reason]func(*rig){
		unauthorized: func(r *rig) { r.forbidden.Store(true) },
		refused:      func(r *rig) { r.blocked.Store(true) },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, "pods").open()
			r.config.Audit = audit.New(onWrite(func() { t.Error("a read that lost its right while it waited for its proof is audited") }), stagetest.Log)
			defer r.config.Audit.Close()
			r.congested.Store(true)
			r.apiserver.WriteElsewhere()
			time.AfterFunc(100*time.Millisecond, func() { change(r) })
			r.expect(allPods, heavy, want)
		})
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, "pods").open()
			r.config.Audit = audit.New(onWrite(func() { change(r) }), stagetest.Log)
			defer r.config.Audit.Close()
			r.expect(anyState, heavy, want)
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

func TestACopyGivesWayWhenClientsLackMemoryAndAsksForMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods", func(c *copies.Config, _ *Config) { c.Memory = 16 << 20 }).open()
		wanted := func() float64 {
			families, _ := r.registry.Gather()
			i := slices.IndexFunc(families, func(f *dto.MetricFamily) bool { return f.GetName() == "seawall_mirror_wanted_memory_limit_bytes" })
			return families[i].GetMetric()[0].GetGauge().GetValue()
		}
		shortFor := func(d time.Duration) {
			r.copiesShort.Store(true)
			time.Sleep(d)
			r.copiesShort.Store(false)
			time.Sleep(time.Minute)
		}
		if shortFor(5 * time.Second); r.state() != copies.Open || wanted() != 0 {
			t.Fatalf("after a burst it is %s, and asks for %v bytes", r.state(), wanted())
		}
		_, share := r.config.Copies.Memory()
		if shortFor(15 * time.Second); r.state() != copies.TooLarge || wanted() <= float64(copies.LimitFor(share)) {
			t.Fatalf("it is %s, and asks for %v bytes", r.state(), wanted())
		}
		r.expect(anyState, heavy, noCopy)
		time.Sleep(2 * time.Minute)
		r.open()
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
			req.Storming, req.Level, req.Load.Rank = true, exchange.Lowest, exchange.Repeat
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
