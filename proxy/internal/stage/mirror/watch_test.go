package mirror

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

const (
	fromStart     = allPods + "?watch=1&resourceVersion=2"
	likeInformer  = "&allowWatchBookmarks=true&timeoutSeconds=300"
	streamingList = "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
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

func TestAForwardedReplayIsHandedOverOnlyAfterItsBookmark(t *testing.T) {
	for name, tt := range map[string]struct {
		query                string
		complete, handedOver bool
	}{
		"closed by its bookmark": {streamingList, true, true},
		"slow, or stalled":       {streamingList, false, false},
		"with no end of its own": {"watch=1", true, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, "pods").open()
				r.upstream = func(w http.ResponseWriter, req *exchange.Request) {
					stagetest.Answer(http.StatusOK)(w, req)
					req.Load.Delivered(exchange.Delivery{Complete: tt.complete})
					for ; req.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
						req.Fed(exchange.Events{Cost: exchange.LightCost})
					}
				}
				informer := r.watch(r.request(0, allPods+"?"+tt.query+likeInformer, heavy))
				if time.Sleep(time.Minute); informer.endedCleanly() != tt.handedOver {
					t.Errorf("it has ended: %t", informer.endedCleanly())
				}
			})
		})
	}
}

func TestAClientThatKeepsReadingGetsItsWholeCollectionWhileMemoryLasts(t *testing.T) {
	for _, query := range []string{"", "&" + streamingList + likeInformer} {
		for _, memoryShort := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, "pods")
				const pods = 30
				for i := range pods {
					r.apiserver.Put(fmt.Sprint("large-", i), "n1", 30_000)
				}
				r.open().memoryShort.Store(memoryShort)
				time.AfterFunc(time.Second, func() { // the replay's revision leaves the ring
					for range 3 {
						r.apiserver.Put("p", "n1", 2<<20)
					}
				})
				slow := stagetest.SlowClient{ResponseRecorder: httptest.NewRecorder(), Pause: 14 * time.Second}
				defer func() {
					reset, got := recover() != nil, strings.Count(slow.Body.String(), `"name":"large-`)
					if reset != memoryShort || (got == pods) == memoryShort {
						t.Errorf("with memory short (%t), %q got %d of %d", memoryShort, query, got, pods)
					}
				}()
				r.Wrap(r.upstream)(slow, r.request(0, anyState+query, heavy))
			})
		}
	}
}

func TestAReplayEndsAsTheApiserversFeaturesHaveIt(t *testing.T) {
	for _, watchList := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, "pods")
			r.apiserver.NoWatchList.Store(!watchList)
			r.open()
			for query, bookmarks := range map[string]bool{"watch=1": false, "watch=1" + likeInformer: true, streamingList + likeInformer: true} {
				w := r.watch(r.request(0, anyState+"&"+query, heavy))
				time.Sleep(time.Second)
				w.end()
				<-w.done
				forwarded := !watchList && strings.HasPrefix(query, streamingList)
				if closed := w.count("initial-events-end") == 1; closed != (watchList && bookmarks) || forwarded != (w.req.Mirror == byParameter) {
					t.Errorf("with WatchList=%t, %s is %q: %s", watchList, query, w.req.Mirror, &w.received)
				}
			}
		})
	}
}

func TestOnlyAStreamingListIsGzippedAndItsEventsComeAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "pods")
		for i := range 100 {
			r.apiserver.Put(fmt.Sprint("q", i), "n1", 5000)
		}
		r.open()
		start := func(query, encoding string) *watcher {
			req := r.request(0, anyState+"&"+query+likeInformer, heavy)
			req.Header.Set("Accept-Encoding", encoding)
			return r.watch(req)
		}
		plain, packed, other := start(streamingList, "identity"), start(streamingList, "gzip"), start("watch=1", "gzip")
		// An error must not be what flushes the reader, so its input only runs dry after the last event.
		expectSame := func(after string) (rest io.Reader) {
			time.Sleep(2 * time.Second)
			synctest.Wait()
			got := make([]byte, plain.received.Len())
			input := &dryReader{Reader: bytes.NewReader(packed.received.Bytes())}
			member, err := gzip.NewReader(input)
			if err == nil {
				member.Multistream(false)
				_, err = io.ReadFull(member, got)
			}
			if err != nil || input.dry || !bytes.Equal(got, plain.received.Bytes()) {
				t.Fatalf("after %s the two differ, or more had to be read: %t, %v", after, input.dry, err)
			}
			return member
		}
		expectSame("the replay")
		if packed.received.Len() > plain.received.Len()/10 || other.Header().Get("Content-Encoding") != "" {
			t.Errorf("%d bytes took %d, and a plain watch has %v", plain.received.Len(), packed.received.Len(), other.Header())
		}
		r.apiserver.Put("large", "n1", 200_000)
		r.apiserver.Put("small", "n1", 0)
		if expectSame("two events"); plain.count(`"small"`) != 1 {
			t.Error("the event did not come")
		}
		for _, w := range []*watcher{plain, packed, other} {
			w.end()
			<-w.done
		}
		if left, err := io.ReadAll(expectSame("the end")); len(left) > 0 || err != nil {
			t.Errorf("the member ends with %q, %v", left, err)
		}
	})
}

// A dryReader notes a read that would have had to wait.
type dryReader struct {
	io.Reader
	dry bool
}

func (r *dryReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.dry = r.dry || n == 0
	return n, err
}
