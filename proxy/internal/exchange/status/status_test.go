package status_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/stage/parse"
	"seawall.dev/seawall/proxy/internal/stagetest"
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

func TestRefusalDoesNotWaitForAStalledBody(t *testing.T) {
	for _, start := range []string{"Content-Length: 100\r\n\r\n{", "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n"} {
		synctest.Test(t, func(t *testing.T) {
			conn := stagetest.Connect(&http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				status.TooManyRequests("test", "wait").Write(w, parse.Request(r))
			})})
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(5 * time.Second))
			fmt.Fprint(conn, "POST /api HTTP/1.1\r\nHost: seawall\r\n", start)
			if answer, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(answer), "HTTP/1.1 429") {
				t.Errorf("after %q: got %q and %v, want a 429 and the end of the connection", start, answer, err)
			}
		})
	}
}
