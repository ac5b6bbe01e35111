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

func ask(l *listener.Listener, on *exchange.Connection, line string) (code int, dismissed bool) {
	req := stagetest.Request(stagetest.User(fmt.Sprintf("%p", on)), line)
	req.Connection = on
	got := stagetest.Serve(Keeper{l}.Wrap(stagetest.Answer(http.StatusOK)), req)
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
