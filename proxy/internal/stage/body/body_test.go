package body

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func post(workload string, content io.Reader, length int) *exchange.Request {
	req := stagetest.Request(stagetest.User(workload), "POST /api/v1/namespaces")
	req.Body, req.ContentLength = io.NopCloser(content), int64(length)
	return req
}

func TestSizes(t *testing.T) {
	buffer := New(4 * maxSize)
	for size, want := range map[int]int{1: 200, freeSize: 200, freeSize + 1: 200, maxSize: 200, maxSize + 1: 413} {
		for _, declared := range []int{size, -1} {
			content := bytes.Repeat([]byte("abcdefg"), size/7+1)[:size]
			response := stagetest.Serve(buffer.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
				if !bytes.Equal(req.Payload, content) {
					t.Errorf("%d bytes arrived as %d", size, len(req.Payload))
				}
			}), post("u", bytes.NewReader(content), declared))
			if response.Code != want {
				t.Errorf("%d bytes, declared as %d: %d, want %d", size, declared, response.Code, want)
			}
		}
	}
	if buffer.used != 0 || len(buffer.byWorkload) != 0 {
		t.Errorf("an idle buffer keeps %d bytes for %v", buffer.used, buffer.byWorkload)
	}
}

func TestBrokenBodyIsNotForwarded(t *testing.T) {
	handler := New(maxSize).Wrap(stagetest.Answer(http.StatusOK))
	if got := stagetest.Serve(handler, post("u", iotest.ErrReader(io.ErrUnexpectedEOF), 10)).Code; got != http.StatusBadRequest {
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
		New(maxSize).Wrap(stagetest.Answer(http.StatusOK))(response, post("u", server, 10))
		if took := time.Since(began); response.Code != http.StatusRequestTimeout || took != readTimeout {
			t.Errorf("got %d after %v, want 408 after %v", response.Code, took, readTimeout)
		}
	})
}

func TestOneWorkloadCannotTakeTheBudget(t *testing.T) {
	const large = 1 << 20
	buffer := New(4 * large)
	send := func(workload string, size int, next exchange.Handler) int {
		return stagetest.Serve(buffer.Wrap(next), post(workload, bytes.NewReader(make([]byte, size)), size)).Code
	}
	ok := stagetest.Answer(http.StatusOK)
	var got [3]int
	send("hog", large, func(http.ResponseWriter, *exchange.Request) {
		got = [3]int{send("hog", large, ok), send("hog", freeSize, ok), send("other", large, ok)}
	})
	if want := [3]int{429, 200, 200}; got != want {
		t.Errorf("its next large, its small and another's large body got %v, want %v", got, want)
	}
}

func TestWorkloadsCannotCrowdOutNodes(t *testing.T) {
	for _, observing := range []bool{false, true} {
		expectRoomForNodes(t, exchange.Gate{Observing: observing})
	}
}

func expectRoomForNodes(t *testing.T, gate exchange.Gate) {
	const large = 1 << 20
	buffer := New(4 * large)
	var hold func(held int) int
	hold = func(held int) (nodeGot int) {
		send := func(caller *exchange.Caller, next exchange.Handler) int {
			req := stagetest.Request(caller, "POST /api/v1/namespaces")
			req.Body, req.ContentLength, req.Gate = io.NopCloser(bytes.NewReader(make([]byte, large))), large, gate
			return stagetest.Serve(buffer.Wrap(next), req).Code
		}
		if send(stagetest.Pod("a", strconv.Itoa(held), "p"), func(http.ResponseWriter, *exchange.Request) { nodeGot = hold(held + 1) }) != 200 {
			return send(stagetest.Node("n"), stagetest.Answer(http.StatusOK))
		}
		return nodeGot
	}
	if got := hold(0); got != http.StatusOK {
		t.Errorf("%+v: with workloads holding all they can, a node got %d", gate, got)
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
	req := post("u", sender, freeSize)
	req.Caller = exchange.Nobody
	if stagetest.Serve(New(maxSize).Wrap(nil), req); sender.room == 0 || sender.room > 2*bytes.MinRead {
		t.Errorf("%d bytes awaited it", sender.room)
	}
}
