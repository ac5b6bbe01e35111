package load

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
)

func TestListRetriesOnlyWhenToldTo(t *testing.T) {
	for _, tt := range []struct {
		name, retryAfter           string
		status, refusals, attempts int
		served                     bool
	}{
		{"429 and then served", "0", http.StatusTooManyRequests, 2, 3, true},
		{"503 and then served", "0", http.StatusServiceUnavailable, 1, 2, true},
		{"refused for good", "0", http.StatusTooManyRequests, 99, 11, false},
		{"no Retry-After", "", http.StatusTooManyRequests, 1, 1, false},
		{"forbidden", "0", http.StatusForbidden, 1, 1, false},
	} {
		t.Run(tt.name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if tt.refusals--; tt.refusals >= 0 {
					w.Header().Set("Retry-After", tt.retryAfter)
					w.WriteHeader(tt.status)
				}
			}))
			defer server.Close()
			client := &Client{url: server.URL, http: server.Client()}
			got, err := client.List(t.Context(), List{Path: "/"})
			if got.Attempts != tt.attempts || (err == nil) != tt.served {
				t.Errorf("attempts = %d, error = %v; want %d, served: %t", got.Attempts, err, tt.attempts, tt.served)
			}
		})
	}
}

func TestAStreamIsServedOnlyByItsClosingBookmark(t *testing.T) {
	events := strings.Repeat(`{"type":"ADDED"}`, 5000)
	closed := events + `{"annotations":{"k8s.io/initial-events-end":"true"}}`
	for name, body := range map[string]io.Reader{
		"large reads":      strings.NewReader(closed),
		"a byte at a time": iotest.OneByteReader(strings.NewReader(closed)),
	} {
		if err := discardUntilBookmark(body); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := discardUntilBookmark(strings.NewReader(events)); err == nil {
		t.Error("a stream without the bookmark counted as served")
	}
}
