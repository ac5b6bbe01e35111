package connection

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func newListener(limit int) *listener.Listener {
	return listener.New(stagetest.Pipes{}, listener.Config{MaxConnections: limit}, prometheus.NewRegistry())
}

func never() bool  { return false }
func always() bool { return true }

func ask(l *listener.Listener, on *exchange.Connection, line string) (code int, dismissed bool) {
	return Stage{l, never, never}.ask(on, 2, line)
}

func (s Stage) ask(on *exchange.Connection, protocol int, line string) (code int, dismissed bool) {
	req := stagetest.Request(stagetest.User(fmt.Sprintf("%p", on)), line)
	req.Connection, req.ProtoMajor = on, protocol
	got := stagetest.Serve(s.Wrap(stagetest.Answer(http.StatusOK)), req)
	return got.Code, got.Header().Get("Connection") == "close"
}

func accept(l *listener.Listener) *exchange.Connection {
	conn, _ := l.Accept() // a pipe cannot fail
	return exchange.ConnectionOf(listener.ConnContext(context.Background(), tls.Server(conn, nil)))
}

func TestAConnectionWithNoPlaceIsRefusedAndSentAway(t *testing.T) {
	l := newListener(10)
	for i := range 10 {
		want, full := http.StatusOK, i == 9
		if full {
			want = http.StatusTooManyRequests
		}
		if code, dismissed := ask(l, accept(l), "GET /api"); code != want || dismissed != full {
			t.Errorf("connection %d: %d, dismissed %v", i, code, dismissed)
		}
	}
}

func TestALeavingConnectionIsServedButStartsNoWatch(t *testing.T) {
	l := newListener(10)
	c := accept(l)
	accept(l)
	if first, second := l.Shed(1, "test"), l.Shed(1, "test"); first != 1 || second != 0 {
		t.Errorf("%d and then %d were staying", first, second)
	}
	for line, want := range map[string]int{"GET /api": http.StatusOK, "GET /api/v1/pods?watch=1": http.StatusTooManyRequests} {
		if code, dismissed := ask(l, c, line); code != want || !dismissed {
			t.Errorf("%s: %d, dismissed %v", line, code, dismissed)
		}
	}
}

func TestDrainingAndNoUpstreamReplicasLetClientsGoElsewhere(t *testing.T) {
	const watch = "GET /api/v1/pods?watch=1"
	l := newListener(100)
	draining, noUpstream := Stage{l, always, never}, Stage{l, never, always}
	for _, tt := range []struct {
		stage     Stage
		protocol  int
		line      string
		code      int
		dismissed bool
	}{
		{draining, 1, "GET /readyz", http.StatusServiceUnavailable, true},
		{draining, 2, "GET /healthz?verbose", http.StatusServiceUnavailable, true},
		{draining, 2, "GET /livez", http.StatusOK, false},
		{draining, 2, watch, http.StatusOK, false},
		{noUpstream, 2, "GET /api", http.StatusOK, true},
		{noUpstream, 2, watch, http.StatusTooManyRequests, true},
		{noUpstream, 1, watch, http.StatusOK, true},
	} {
		if code, dismissed := tt.stage.ask(accept(l), tt.protocol, tt.line); code != tt.code || dismissed != tt.dismissed {
			t.Errorf("%s in HTTP/%d, draining %v: %d, dismissed %v", tt.line, tt.protocol, tt.stage.Draining(), code, dismissed)
		}
	}
}
