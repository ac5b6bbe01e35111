package upsert

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// A setting is the rules and the APIs at once.
type setting struct{ irrelevant, refused, cold, aggregated bool }

func (s setting) CreatingMatters(*exchange.Request) bool { return !s.irrelevant }
func (s setting) KnowsAPIs() bool                        { return !s.cold }
func (s setting) Local(schema.GroupVersion) bool         { return !s.aggregated }

func (s setting) Place(*exchange.Request) *status.Refusal {
	if s.refused {
		return status.TooManyRequests("rule-limit", "")
	}
	return nil
}

func TestADryRunIsSentOnlyWhereItIsNeededAndSafe(t *testing.T) {
	const object, query = "/api/v1/namespaces/a/configmaps/c", "fieldManager=m"
	for _, tt := range []struct {
		name, line, contentType, body string
		setting
		answer int
		want   string
	}{
		{"an apply of a new object", "PATCH " + object, "application/apply-patch+yaml", "", setting{}, 201, "dry run, creates"},
		{"an apply of an old one", "PATCH " + object, "application/apply-patch+cbor", "", setting{}, 200, "dry run, updates"},
		{"a PUT", "PUT " + object, "application/json", `{}`, setting{}, 201, "dry run, creates"},
		{"an error", "PUT " + object, "application/json", `{}`, setting{}, 409, "dry run, 409"},
		{"a PUT with a UID", "PUT " + object, "application/json", `{"metadata":{"uid":"1"}}`, setting{}, 201, "updates"},
		{"another patch", "PATCH " + object, "application/merge-patch+json", "", setting{}, 201, "updates"},
		{"a subresource", "PUT " + object + "/status", "application/json", `{}`, setting{}, 201, "updates"},
		{"no rule cares", "PUT " + object, "application/json", `{}`, setting{irrelevant: true}, 201, "updates"},
		{"refused either way", "PUT " + object, "application/json", `{}`, setting{refused: true}, 201, "429"},
		{"another server's", "PUT " + object, "application/json", `{}`, setting{aggregated: true}, 200, "creates"},
		{"before the APIs are known", "PUT " + object, "application/json", `{}`, setting{cold: true}, 200, "503"},
	} {
		var got []string
		prober := Prober{Rules: tt.setting, APIs: tt.setting, Send: func(w http.ResponseWriter, trial *exchange.Request) {
			if trial.URL.RawQuery == "dryRun=All&"+query {
				got = append(got, "dry run")
			}
			stagetest.Answer(tt.answer)(w, trial)
		}}
		req := stagetest.Request(stagetest.User("u"), tt.line+"?"+query)
		req.Header.Set("Content-Type", tt.contentType)
		req.Payload = []byte(tt.body)
		response := stagetest.Serve(prober.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
			got = append(got, map[bool]string{true: "creates", false: "updates"}[req.Creates])
		}), req)
		if req.Status != 0 {
			got = append(got, strconv.Itoa(response.Code))
		}
		if strings.Join(got, ", ") != tt.want || req.URL.RawQuery != query {
			t.Errorf("%s: %v, want %s; the query is now %q", tt.name, got, tt.want, req.URL.RawQuery)
		}
	}
}
