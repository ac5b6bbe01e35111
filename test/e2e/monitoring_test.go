package e2e

import (
	"encoding/base64"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"seawall.dev/seawall/test/controlplane"
)

// monitorPage returns the body of a 200 from --metrics-listen.
func monitorPage(t *testing.T, s *controlplane.Seawall, path string) string {
	t.Helper()
	r, err := http.NewRequestWithContext(patientContext(t), http.MethodGet, s.MetricsURL+path, nil)
	check(t, err)
	got, err := http.DefaultClient.Do(r)
	check(t, err)
	defer got.Body.Close()
	body, err := io.ReadAll(got.Body)
	if err != nil || got.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s %q, %v", path, got.Status, body, err)
	}
	return string(body)
}

func TestProbes(t *testing.T) {
	for _, path := range []string{"/livez", "/readyz"} {
		if got := monitorPage(t, sharedSeawall, path); got != "ok\n" {
			t.Errorf("%s = %q, want ok", path, got)
		}
	}
}

func TestRequestsAreCountedAndLoggedByLevel(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared, "--log-level=debug")
	workload, node := newAccount(t, shared), unique("node")
	version := get("/version")
	for level, tt := range map[string]struct {
		id      controlplane.Identity
		request request
	}{
		"break-glass":   {newUser(t, shared, "oncall", "seawall:break-glass"), version},
		"heartbeats":    {newKubelet(t, shared, node), createLease(t, node)},
		"control-plane": {newUser(t, shared, "system:kube-scheduler"), version},
		"people":        {shared.Admin, version},
		"workloads":     {workload.newPodToken(t), version},
		"lowest":        {anonymous, version},
	} {
		t.Run(level, func(t *testing.T) {
			connect(t, s.Endpoint, tt.id).expect(t, http.StatusOK, tt.request)
			waitForMetric(t, s, "seawall_proxy_requests_total", labels{"level": level, "code": "200"}, 1)
			waitForMetric(t, s, "seawall_proxy_request_duration_seconds_count", labels{"level": level}, 1)
			entry := waitForLog(t, s, "the request", func(e logEntry) bool { return e.Priority == level })
			if entry.Method != tt.request.method || entry.Path != tt.request.path || entry.Code != http.StatusOK || entry.Workload == "" {
				t.Errorf("logged %+v for %s %s", entry, tt.request.method, tt.request.path)
			}
		})
	}
	check(t, s.Stop())
	for _, entry := range logEntries(t, s) {
		if entry.Time.IsZero() || entry.Level == "" || entry.Msg == "" {
			t.Errorf("log entry %+v lacks a time, level or message", entry)
		}
	}
}

func TestTokensAppearNowhere(t *testing.T) {
	s := startSeawall(t, shared, "--log-level=debug", "--share-node-reviews", longTTL)
	workload := newAccount(t, shared)
	good := workload.newPodToken(t)
	tokens := []string{good.Token, forge(workload.newToken(t)).Token, sam.Token, "an-opaque-token-that-nobody-issued"}
	kubelet := connect(t, s.Endpoint, newKubelet(t, shared, "n"))
	for _, token := range tokens {
		connect(t, s.Endpoint, withToken(anonymous, token)).do(t, whoAmI)
		asWebSocket.identify(t, s.Endpoint, anonymous, map[string]string{"Sec-WebSocket-Protocol": bearerProtocol(token) + ", binary.k8s.io"})
		kubelet.do(t, get("/api/v1/pods?limit=x&access_token="+token))
		kubelet.expect(t, http.StatusBadRequest, post(tokenReviewsPath, runtime.ContentTypeJSON, []byte(`{"spec":{"token":"`+token)))
		for _, mediaType := range mediaTypes {
			kubelet.expect(t, http.StatusCreated, tokenReview(mediaType, token))
		}
	}
	kubelet.warm(t, tokenReview(runtime.ContentTypeJSON, good.Token))

	places := map[string]string{"/metrics": monitorPage(t, s, "/metrics")}
	check(t, s.Stop())
	places["the log"] = s.Log()
	if !strings.Contains(places["the log"], tokenReviewsPath) {
		t.Fatal("the log does not cover these requests")
	}
	check(t, filepath.WalkDir(s.Files.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		places[path] = string(content)
		return err
	}))
	for place, text := range places {
		for _, token := range tokens {
			// A log may clip a token, so each end counts.
			for _, trace := range []string{token[:16], token[len(token)-16:], base64.RawURLEncoding.EncodeToString([]byte(token))[:20]} {
				if strings.Contains(text, trace) {
					t.Errorf("%s holds %q, a part of a token", place, trace)
				}
			}
		}
	}
}
