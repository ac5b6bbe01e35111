package limits

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

var few = Config{Streams: 3, Requests: 5, MaxClients: 64, Now: time.Now}

func TestAClientsStreamsAndOtherRequestsAreBounded(t *testing.T) {
	for line, want := range map[string]int{"GET /api/v1/namespaces/a/pods/b/log": few.Streams, "POST /api/v1/namespaces/a/pods": few.Requests} {
		l, served := New(few), 0
		var nested exchange.Handler
		nested = l.Wrap(func(w http.ResponseWriter, req *exchange.Request) { served++; nested(w, req) })
		got := stagetest.Serve(nested, stagetest.Request(stagetest.User("u"), line))
		if left := len(l.streams.open) + len(l.requests.open); served != want || got.Code != http.StatusTooManyRequests || left != 0 {
			t.Errorf("%s: %d were served, then %d; %d clients are remembered", line, served, got.Code, left)
		}
	}
}

func TestALeaderLeasePassesItsClientsOpenRequests(t *testing.T) {
	l, operator := New(few), pod("p")
	l.requests.count(openKey{client: stagetest.Request(operator, renew).Client, level: exchange.Workloads}, few.Requests)
	for line, want := range map[string]int{renew: http.StatusOK, "GET /api": http.StatusTooManyRequests} {
		req := stagetest.Request(operator, line)
		l.Promote(req)
		if got := stagetest.Serve(l.Wrap(stagetest.Answer(http.StatusOK)), req).Code; got != want {
			t.Errorf("%s got %d, want %d", line, got, want)
		}
	}
}

func TestAQueryWithTooManyKeysIsRefused(t *testing.T) {
	for keys, refused := range map[int]bool{exchange.MaxSelectorKeys: false, exchange.MaxSelectorKeys + 1: true} {
		var terms []string
		for i := range keys {
			terms = append(terms, fmt.Sprint("k", i))
		}
		req := stagetest.Request(stagetest.User("u"), "GET /api/v1/pods?labelSelector="+strings.Join(terms, ","))
		if refusal := New(few).Check(req); (refusal != nil) != refused {
			t.Errorf("%d keys got %v", keys, refusal)
		}
	}
}
