package status_test

import (
	"encoding/json"
	"net/http"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/proxy/internal/stagetest"
	"seawall.dev/seawall/proxy/internal/status"
)

func TestRefusalIsAStatusWithAJitteredWait(t *testing.T) {
	const message = "a \"quoted\"\r\nname"
	waits := map[int32]bool{}
	for range 200 {
		response := stagetest.Serve(status.TooManyRequests("test", message).Write, stagetest.Request(stagetest.User("u"), "GET /api"))
		var body metav1.Status
		if err := json.Unmarshal(response.Body.Bytes(), &body); err != nil {
			t.Fatal(err)
		}
		if body.Kind != "Status" || body.Code != 429 || body.Reason != metav1.StatusReasonTooManyRequests || body.Message != message ||
			response.Header().Get("Retry-After") != strconv.Itoa(int(body.Details.RetryAfterSeconds)) {
			t.Fatalf("got %v %+v", response.Header(), body)
		}
		waits[body.Details.RetryAfterSeconds] = true
	}
	if len(waits) != 3 || !waits[1] || !waits[3] {
		t.Errorf("waits = %v, want 1 to 3 seconds", waits)
	}
}

func TestWatchesAreRefusedSoThatTheyResume(t *testing.T) {
	for line, want := range map[string]int{
		"GET /api/v1/pods?watch=1": http.StatusTooManyRequests,
		"GET /api/v1/pods":         http.StatusServiceUnavailable,
	} {
		if got := stagetest.Serve(status.Unavailable("test", "down").Write, stagetest.Request(stagetest.User("u"), line)).Code; got != want {
			t.Errorf("%s: %d, want %d", line, got, want)
		}
	}
}
