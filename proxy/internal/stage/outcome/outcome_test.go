package outcome

import (
	"bytes"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

var noHeaders = NewHeaders(nil, func() string { return "" })

func TestUnansweredRequestIsAbortedAndNotAnEmptySuccess(t *testing.T) {
	r := New(noHeaders, stagetest.Log, prometheus.NewRegistry())
	defer func() {
		aborted, _ := recover().(error)
		if counted := testutil.ToFloat64(r.requests.WithLabelValues("people", "list", "0")); aborted == nil || counted != 1 {
			t.Errorf("ended with %v, counted %v times", aborted, counted)
		}
	}()
	stagetest.Serve(r.Wrap(func(http.ResponseWriter, *exchange.Request) {}), stagetest.Request(stagetest.User("u"), "GET /api/v1/pods"))
}

func TestRefusalsAreAllCountedButLoggedSparinglyAndWithoutTheQuery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		r := New(noHeaders, slog.New(slog.NewJSONHandler(&log, nil)), prometheus.NewRegistry())
		for range 100 {
			stagetest.Serve(r.Wrap(status.TooManyRequests("test", "").Write), stagetest.Request(stagetest.User("u"), "GET /a%0Ab?token=secret"))
		}
		counted := testutil.ToFloat64(r.rejected.WithLabelValues("people", "test"))
		if counted != 100 || strings.Count(log.String(), "\n") != 10 || strings.Contains(log.String(), "secret") {
			t.Errorf("counted %v, logged %s", counted, &log)
		}
	})
}
