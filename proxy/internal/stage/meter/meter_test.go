package meter

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

type byteCount int

func (c *byteCount) AddBytes(n int) { *c += byteCount(n) }

func TestEveryAnswerIsMetered(t *testing.T) {
	const body = "0123456789"
	for name, tt := range map[string]struct {
		answer exchange.Handler
		want   *exchange.Delivery
	}{
		"an upstream's": {func(w http.ResponseWriter, req *exchange.Request) {
			req.Sending()
			time.Sleep(time.Second)
			stagetest.Relay(w, req, nil, strings.NewReader(body))
		}, &exchange.Delivery{Complete: true, Bytes: int64(len(body))}},
		"an upstream's, to a copy of the request": {func(w http.ResponseWriter, req *exchange.Request) {
			shared := req.WithContext(req.Context())
			shared.Sending()
			stagetest.Relay(w, shared, nil, strings.NewReader(body))
		}, &exchange.Delivery{Complete: true, Bytes: int64(len(body))}},
		"one from memory": {func(w http.ResponseWriter, _ *exchange.Request) {
			w.WriteHeader(http.StatusOK)
			_, _ = io.WriteString(w, body)
		}, &exchange.Delivery{Complete: true, FromMemory: true}},
		"a refusal": {status.TooManyRequests("test", "").Write, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			req, counted := stagetest.Priced(stagetest.User("u"), "GET /api/v1/pods", 0), new(byteCount)
			var got *exchange.Delivery
			req.Tally = counted
			req.Load.OnDelivered(func(d exchange.Delivery) { got = &d })
			if sent := stagetest.Serve(Wrap(tt.answer), req).Body.Len(); sent == 0 || int(*counted) != sent || !reflect.DeepEqual(got, tt.want) {
				t.Errorf("%s: counted %d of %d bytes, and delivered %+v", name, *counted, sent, got)
			}
		})
	}
}

func TestAnUpgradedConnectionIsMetered(t *testing.T) {
	req, counted := stagetest.Request(stagetest.User("u"), "GET /api/v1/namespaces/a/pods/p/exec"), new(byteCount)
	req.Header.Set("Upgrade", "websocket")
	req.Tally = counted
	stagetest.Serve(Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
		response := &http.Response{StatusCode: http.StatusSwitchingProtocols, Body: io.NopCloser(strings.NewReader("output"))}
		req.Responded(response)
		_, _ = io.Copy(io.Discard, response.Body)
	}), req)
	if *counted != 6 {
		t.Errorf("counted %d bytes, want 6", *counted)
	}
}
