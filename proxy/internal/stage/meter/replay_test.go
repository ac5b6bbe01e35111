package meter

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func jsonEvent(kind string) []byte {
	return []byte(`{"type":"` + kind + `","object":{"note":"\n{\"type\":\"BOOKMARK\"","inner":{"type":"BOOKMARK"}}}` + "\n")
}

func protobufEvent(kind string) []byte {
	event, _ := (&metav1.WatchEvent{Type: kind, Object: runtime.RawExtension{Raw: []byte("\x00\x00\x00\x10\x0a\x08BOOKMARK")}}).Marshal()
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(event))), event...)
}

func TestScannersFindOnlyTheRealEnd(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for contentType, event := range map[string]func(string) []byte{
		"application/json": jsonEvent, "application/vnd.kubernetes.protobuf;stream=watch": protobufEvent,
	} {
		for range 200 {
			scanner := scannerFor(contentType)
			feed := func(stream []byte) (ended bool) {
				for len(stream) > 0 && !ended {
					n := 1 + rng.IntN(min(len(stream), 1<<rng.IntN(9)))
					ended, stream = scanner.ended(stream[:n]), stream[n:]
				}
				return ended
			}
			last := []string{"BOOKMARK", "MODIFIED", "ERROR"}[rng.IntN(3)]
			if feed([]byte(strings.Repeat(string(event("ADDED")), rng.IntN(5)))) || !feed(event(last)) {
				t.Fatalf("%s: the end was not found at %s", contentType, last)
			}
		}
	}
}

func TestWhenAReplayEnds(t *testing.T) {
	const (
		legacy    = "GET /api/v1/pods?watch=1"
		streaming = legacy + "&sendInitialEvents=true&allowWatchBookmarks=true"
		pace      = 10 * time.Millisecond
	)
	for _, tt := range []struct {
		name, line     string
		added, perStep int
		then           string
		after          time.Duration
		complete       bool
	}{
		{"at its bookmark", streaming, 5, 1, "BOOKMARK", 5 * pace, true},
		{"at a quiet gap", legacy, 5, 300, "", 4*pace + quietGap, true},
		{"when the bookmark is overdue", streaming, 5, 300, "", 4*pace + quietGapBookmark, false},
		{"when it only trickles", legacy, 100, 1, "", quietGap, true},
		{"at the deadline", legacy, 3100, 300, "", replayDeadline, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				events, apiserver := io.Pipe()
				start, delivered := time.Now(), make(chan exchange.Delivery, 1)
				go stagetest.Serve(Wrap(func(w http.ResponseWriter, req *exchange.Request) {
					req.Load.OnDelivered(func(d exchange.Delivery) {
						if elapsed := time.Since(start); elapsed != tt.after {
							t.Errorf("ended after %v, want %v", elapsed, tt.after)
						}
						delivered <- d
					})
					req.Sending()
					stagetest.Relay(w, req, http.Header{"Content-Type": {"application/json"}}, events)
				}), stagetest.Priced(stagetest.User("u"), tt.line, exchange.HeavyCost))
				for range tt.added {
					_, _ = apiserver.Write(bytes.Repeat(jsonEvent("ADDED"), tt.perStep))
					time.Sleep(pace)
				}
				if tt.then != "" {
					_, _ = apiserver.Write(jsonEvent(tt.then))
				}
				if got := <-delivered; got.Complete != tt.complete {
					t.Errorf("delivered %+v", got)
				}
				apiserver.Close()
			})
		})
	}
}

func TestASlowClientsReplayEndsAtTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		req, start := stagetest.Priced(stagetest.User("u"), "GET /api/v1/pods?watch=1", exchange.HeavyCost), time.Now()
		var after time.Duration
		req.Load.OnDelivered(func(exchange.Delivery) { after = time.Since(start) })
		Wrap(func(w http.ResponseWriter, req *exchange.Request) {
			req.Sending()
			stagetest.Relay(w, req, http.Header{"Content-Type": {"application/json"}}, bytes.NewReader(jsonEvent("ADDED")))
		})(stagetest.SlowClient{ResponseRecorder: httptest.NewRecorder(), Pause: time.Hour}, req)
		if after != replayDeadline {
			t.Errorf("it ended after %v, want %v", after, replayDeadline)
		}
	})
}
