package body

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/pool"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

var queue = pool.Queue{MaxWait: 4 * time.Second, MaxLength: 100}

func post(content io.Reader, length int) *exchange.Request {
	req := stagetest.Request(stagetest.User("u"), "POST /api/v1/namespaces")
	req.Body, req.ContentLength = io.NopCloser(content), int64(length)
	return req
}

func TestSizes(t *testing.T) {
	buffer := New(4*maxSize, queue)
	for size, want := range map[int]int{1: 200, freeSize: 200, freeSize + 1: 200, maxSize: 200, maxSize + 1: 413} {
		for _, declared := range []int{size, -1} {
			content := bytes.Repeat([]byte("abcdefg"), size/7+1)[:size]
			response := stagetest.Serve(buffer.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
				if !bytes.Equal(req.Payload, content) {
					t.Errorf("%d bytes arrived as %d", size, len(req.Payload))
				}
			}), post(bytes.NewReader(content), declared))
			if response.Code != want {
				t.Errorf("%d bytes, declared as %d: %d, want %d", size, declared, response.Code, want)
			}
		}
	}
	if buffer.budget.State().Busy {
		t.Error("an idle buffer keeps bytes")
	}
}

func TestBrokenBodyIsNotForwarded(t *testing.T) {
	handler := New(maxSize, queue).Wrap(stagetest.Answer(http.StatusOK))
	if got := stagetest.Serve(handler, post(iotest.ErrReader(io.ErrUnexpectedEOF), 10)).Code; got != http.StatusBadRequest {
		t.Errorf("got %d, want 400", got)
	}
}

type connectedRecorder struct {
	*httptest.ResponseRecorder
	connection net.Conn
}

func (r connectedRecorder) SetReadDeadline(deadline time.Time) error {
	return r.connection.SetReadDeadline(deadline)
}

func TestTricklingBodyIsCutOffOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		go func() {
			for range 4 {
				time.Sleep(readTimeout / 5)
				_, _ = client.Write([]byte("x"))
			}
		}()
		began, response := time.Now(), connectedRecorder{httptest.NewRecorder(), server}
		New(maxSize, queue).Wrap(stagetest.Answer(http.StatusOK))(response, post(server, 10))
		if took := time.Since(began); response.Code != http.StatusRequestTimeout || took != readTimeout {
			t.Errorf("got %d after %v, want 408 after %v", response.Code, took, readTimeout)
		}
	})
}

func TestALargeBodyWaitsForTheBudgetAndOthersGetTheirShare(t *testing.T) {
	const large = 1 << 20
	for _, gate := range []exchange.Gate{{}, {Observing: true}} {
		for hold, want := range map[time.Duration]int{5 * time.Second: http.StatusOK, time.Minute: http.StatusTooManyRequests} {
			synctest.Test(t, func(t *testing.T) {
				buffer := New(16*large, queue)
				send := func(caller *exchange.Caller, size int, hold time.Duration) (code int, waited time.Duration) {
					req, start := stagetest.Request(caller, "POST /api/v1/namespaces"), time.Now()
					req.Body, req.ContentLength, req.Gate = io.NopCloser(bytes.NewReader(make([]byte, size))), int64(size), gate
					return stagetest.Serve(buffer.Wrap(func(http.ResponseWriter, *exchange.Request) { time.Sleep(hold) }), req).Code, time.Since(start) - hold
				}
				hog := stagetest.Pod("a", "hog", "p")
				for range 16 {
					go send(hog, large, hold)
				}
				synctest.Wait()
				for caller, size := range map[*exchange.Caller]int{hog: freeSize, stagetest.Node("n"): large, stagetest.User("u"): large} {
					if code, waited := send(caller, size, 0); code != http.StatusOK || waited > 0 {
						t.Errorf("%s got %d after %v", caller.User.Name, code, waited)
					}
				}
				if code, waited := send(hog, large, 0); code != want || waited < 5*time.Second {
					t.Errorf("the next large body got %d after %v, want %d", code, waited, want)
				}
				time.Sleep(2 * hold)
			})
		}
	}
}

// A silentSender notes how much room awaits its first byte.
type silentSender struct{ room int }

func (s *silentSender) Read(p []byte) (int, error) {
	s.room = cap(p)
	return 0, io.ErrUnexpectedEOF
}

func TestAStrangerGetsNoRoomForWhatItOnlyAnnounces(t *testing.T) {
	sender := new(silentSender)
	req := post(sender, freeSize)
	req.Caller = exchange.Nobody
	if stagetest.Serve(New(maxSize, queue).Wrap(nil), req); sender.room == 0 || sender.room > 2*bytes.MinRead {
		t.Errorf("%d bytes awaited it", sender.room)
	}
}
