package watches

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestOnlyAPersonsWholeJSONWatchIsToldOfItsBlock(t *testing.T) {
	const json = "application/json"
	r := New(10, prometheus.NewRegistry())
	r.Blocked = func(sender exchange.Sender) *status.Refusal {
		if sender.Caller.User.Name != "blocked" {
			return nil
		}
		return status.TooManyRequests("block", "the reason")
	}
	for _, tt := range []struct {
		user, userAgent, query, mediaType, sent string
		told                                    bool
	}{
		{"blocked", "kubectl/v1", "", json, "{}\n", true},
		{"blocked", "kubectl/v1", "", json, "", true},
		{"other", "kubectl/v1", "", json, "{}\n", false},
		{"blocked", "agent/v1", "", json, "{}\n", false},
		{"blocked", "kubectl/v1", "&timeoutSeconds=300", json, "{}\n", false},
		{"blocked", "kubectl/v1", "", json, "{}\n{", false},
		{"blocked", "kubectl/v1", "", "application/vnd.kubernetes.protobuf;stream=watch", "\n", false},
	} {
		req := stagetest.Request(stagetest.User(tt.user), "GET /api/v1/pods?watch=1&resourceVersion=5"+tt.query)
		req.Header.Set("User-Agent", tt.userAgent)
		body := stagetest.Serve(r.Wrap(func(w http.ResponseWriter, req *exchange.Request) {
			req.Status = http.StatusOK
			w.Header().Set("Content-Type", tt.mediaType)
			_, _ = io.WriteString(w, tt.sent)
		}), req).Body.String()
		want := ""
		if tt.told {
			want = `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","message":"the reason","reason":"TooManyRequests","code":429}}` + "\n"
		}
		if added := strings.TrimPrefix(body, tt.sent); added != want {
			t.Errorf("%+v: seawall added %q", tt, added)
		}
	}
}
