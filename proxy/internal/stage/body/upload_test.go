package body

import (
	"bytes"
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func upload(method string, content io.Reader, length int) *exchange.Request {
	req := stagetest.Request(stagetest.User("u"), method+" /apis/metrics.k8s.io/v1/namespaces/a/builds/b/binary")
	req.Body, req.ContentLength = io.NopCloser(content), int64(length)
	return req
}

func TestOnlyTheStartOfAnUploadIsHeld(t *testing.T) {
	const large = 5 << 20
	buffer := New(4*maxSize, queue)
	for _, tt := range []struct {
		method         string
		size, declared int
		held, code     int
	}{
		{"POST", large, large, freeSize + 1, 200},
		{"PUT", large, -1, freeSize + 1, 200},
		{"POST", freeSize, -1, freeSize, 200},
		{"POST", 0, -1, 0, 200},
		{"POST", maxSize, maxSize, maxSize, 200},
		{"DELETE", maxSize, -1, maxSize, 200},
		{"DELETE", large, large, 0, 413},
	} {
		content := bytes.Repeat([]byte("abcdefg"), tt.size/7+1)[:tt.size]
		unread := bytes.NewReader(content)
		response := stagetest.Serve(buffer.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
			held, arrived := tt.size-unread.Len(), req.Payload
			if req.Unbuffered() {
				arrived, _ = io.ReadAll(req.Body)
			}
			if held != tt.held || req.Unbuffered() != (held < tt.size) || !bytes.Equal(arrived, content) {
				t.Errorf("%+v: %d bytes were held, and %d arrived", tt, held, len(arrived))
			}
		}), upload(tt.method, unread, tt.declared))
		if response.Code != tt.code || buffer.budget.State().Busy {
			t.Errorf("%+v: got %d, or bytes stay reserved", tt, response.Code)
		}
	}
}

func TestUploadsCountTowardsTheBudget(t *testing.T) { synctest.Test(t, uploadsCountTowardsTheBudget) }

func uploadsCountTowardsTheBudget(t *testing.T) {
	buffer, content := New(2*uploadCharge, queue), make([]byte, 2*freeSize)
	var open func(n int) (most int)
	open = func(n int) (most int) {
		most = n
		if n < 10 {
			stagetest.Serve(buffer.Wrap(func(http.ResponseWriter, *exchange.Request) { most = open(n + 1) }), upload("POST", bytes.NewReader(content), -1))
		}
		return most
	}
	if got := open(0); got != 2 {
		t.Errorf("a workload had %d uploads open, want 2", got)
	}
}
