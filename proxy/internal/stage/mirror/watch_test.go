package mirror

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	fromStart    = allPods + "?watch=1&resourceVersion=2"
	likeInformer = "&allowWatchBookmarks=true&timeoutSeconds=300"
)

func TestAFilteredWatcherIsToldHowFarItHasComeAndEndsOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods").open()
		informer := r.watch(r.request(0, fromStart+"&fieldSelector=spec.nodeName=n2"+likeInformer, 0))
		plain := r.watch(r.request(0, fromStart+"&fieldSelector=spec.nodeName=n2&timeoutSeconds=999999", 0))
		revision := r.apiserver.Put("p", "n1", 1)
		if time.Sleep(bookmarkInterval + time.Second); informer.count(fmt.Sprintf(`"resourceVersion":"%d"`, revision)) != 1 {
			t.Errorf("after a minute it has %q", &informer.received)
		}
		time.Sleep(230 * time.Second)
		revision = r.apiserver.Put("p", "n1", 2)
		if time.Sleep(10 * time.Second); !informer.endedCleanly() || informer.count(fmt.Sprintf(`"resourceVersion":"%d"`, revision)) == 0 {
			t.Errorf("at its timeout it has %q", &informer.received)
		}
		if time.Sleep(longestWatch); !plain.endedCleanly() || plain.count("{") > 0 {
			t.Errorf("a watch that asked for no bookmarks has %q", &plain.received)
		}
	})
}

func TestASlowWatcherIsEndedCleanlyAndDelaysNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods").open()
		slow, quick := r.watchStalled(r.request(0, fromStart, 0)), r.watch(r.request(1, fromStart, 0))
		const changes = 60
		for i := range changes {
			r.apiserver.Put("p", "n1", 100_000)
			if time.Sleep(50 * time.Millisecond); quick.count("MODIFIED") != i+1 {
				t.Fatalf("the quick watcher has %d of %d events", quick.count("MODIFIED"), i+1)
			}
		}
		<-slow.stalled
		if time.Sleep(2 * time.Second); !slow.endedCleanly() || slow.count("MODIFIED") != 1 || slow.count("}\n") != 1 {
			t.Errorf("the slow watcher has %d events, and ended cleanly: %v", slow.count("MODIFIED"), slow.endedCleanly())
		}
		r.expect(fromStart, 0, noRevision)
	})
}

func TestAFleetGathersEventsAndTheSchedulerDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods").open()
		var agent *watcher
		for i := range 500 {
			agent = r.watch(r.request(i, fromStart, 0))
		}
		req := r.request(0, fromStart, 0)
		req.Client.Workload, req.CallerLevel = "system:kube-scheduler", exchange.ControlPlane
		scheduler := r.watch(req)
		const changes = 40
		for i := range changes {
			r.apiserver.Put("p", "n1", 0)
			if time.Sleep(25 * time.Millisecond); scheduler.count("MODIFIED") != i+1 {
				t.Fatalf("the scheduler has %d of %d events", scheduler.count("MODIFIED"), i+1)
			}
		}
		time.Sleep(time.Second)
		agent.end()
		<-agent.done
		if agent.count("MODIFIED") != changes || agent.writes > changes/2 {
			t.Errorf("an agent got %d events in %d writes", agent.count("MODIFIED"), agent.writes)
		}
	})
}

func TestOnlyAnInformersForwardedWatchIsHandedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "auto")
		r.upstream = func(w http.ResponseWriter, req *exchange.Request) {
			stagetest.Answer(http.StatusOK)(w, req)
			for ; req.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
				req.Fed(exchange.Events{Cost: exchange.LightCost})
			}
		}
		informer, script := r.watch(r.request(0, fromStart+likeInformer, 0)), r.watch(r.request(1, fromStart+"&timeoutSeconds=300", 0))
		r.apiserver.Put("p", "n1", 1)
		var last *watcher
		for i := range 3 * fleetSize {
			last = r.watch(r.request(i+2, fromStart+likeInformer, 0))
		}
		time.Sleep(5 * time.Second)
		if !informer.endedCleanly() || script.endedCleanly() {
			t.Errorf("the informer's has ended: %v; the script's: %v", informer.endedCleanly(), script.endedCleanly())
		}
		if last.count("MODIFIED") != 1 {
			t.Error("the copy did not start from its watchers' revision")
		}
	})
}
