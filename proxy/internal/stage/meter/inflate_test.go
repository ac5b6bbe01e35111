package meter

import (
	"bytes"
	"compress/gzip"
	"io"
	"math/rand/v2"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// flushed compresses as the apiserver does, which ends a gzip member at each flush.
func flushed(events []byte) []byte {
	var member bytes.Buffer
	w, _ := gzip.NewWriterLevel(&member, gzip.BestSpeed)
	_, _ = w.Write(events)
	_ = w.Flush()
	_ = w.Close()
	return member.Bytes()
}

// relayGzipped sends a stream in pieces, and leaves it open. A synctest bubble fails
// if an inflater outlives it.
func relayGzipped(t *testing.T, contentType string, stream []byte, piece func() int) (got exchange.Delivery, after time.Duration) {
	events, apiserver := io.Pipe()
	start, delivered, relayed := time.Now(), make(chan exchange.Delivery, 1), make(chan []byte)
	go func() {
		relayed <- stagetest.Serve(Wrap(func(w http.ResponseWriter, req *exchange.Request) {
			req.Load.OnDelivered(func(d exchange.Delivery) { delivered <- d })
			req.Sending()
			stagetest.Relay(w, req, http.Header{"Content-Type": {contentType}, "Content-Encoding": {"gzip"}}, events)
		}), stagetest.Priced(stagetest.User("u"), "GET /api/v1/pods?watch=1&sendInitialEvents=true&allowWatchBookmarks=true", 0)).Body.Bytes()
	}()
	for rest := stream; len(rest) > 0; {
		n, _ := apiserver.Write(rest[:min(piece(), len(rest))])
		rest = rest[n:]
	}
	got, after = <-delivered, time.Since(start)
	apiserver.Close()
	if !bytes.Equal(<-relayed, stream) {
		t.Error("the client got other bytes")
	}
	return got, after
}

func TestAGzippedReplayEndsAtItsBookmark(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for contentType, event := range map[string]func(string) []byte{
		"application/json": jsonEvent, "application/vnd.kubernetes.protobuf;stream=watch": protobufEvent,
	} {
		for range 30 {
			synctest.Test(t, func(t *testing.T) {
				var stream, events []byte
				size := 0
				for range rng.IntN(4) {
					stream, size = append(stream, flushed(events)...), size+len(events)
					events = bytes.Repeat(event("ADDED"), rng.IntN(3000))
				}
				events = append(events, event("BOOKMARK")...)
				stream, size = append(stream, flushed(events)...), size+len(events)
				got, after := relayGzipped(t, contentType, stream, func() int { return 1 + rng.IntN(1<<rng.IntN(14)) })
				if !got.Complete || after != 0 || got.Bytes > int64(max(size, len(stream))) || got.Bytes < int64(size-len(event("BOOKMARK"))) {
					t.Errorf("%s: %d bytes were delivered after %v as %+v", contentType, size, after, got)
				}
			})
		}
	}
}

func TestAGzippedReplayWithoutItsBookmarkIsNotComplete(t *testing.T) {
	for name, stream := range map[string][]byte{"no bookmark": flushed(jsonEvent("ADDED")), "no gzip": jsonEvent("BOOKMARK"), "nothing": nil} {
		synctest.Test(t, func(t *testing.T) {
			got, after := relayGzipped(t, "application/json", stream, func() int { return 7 })
			if got.Complete || after != quietGapBookmark {
				t.Errorf("%s: delivered after %v as %+v", name, after, got)
			}
		})
	}
}

func BenchmarkInflating(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	var events []byte
	for len(events) < 4<<20 {
		events = append(events, bytes.Repeat(jsonEvent("ADDED"), 5)...)
		for range 40 { // names and UIDs do not repeat
			events = append(events, 'a'+byte(rng.IntN(26)))
		}
		events = append(events, '\n')
	}
	stream := flushed(append(events, jsonEvent("BOOKMARK")...))
	b.SetBytes(int64(len(events)))
	for b.Loop() {
		if !newInflater(new(jsonScanner)).ended(stream) {
			b.Fatal("the end was not found")
		}
	}
	b.ReportMetric(float64(len(events))/float64(len(stream)), "ratio")
}
