package load

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func TestAPagedListFollowsItsTokens(t *testing.T) {
	next := map[string]string{"": "a+/=", "a+/=": "b"}
	var asked []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := r.URL.Query().Get("continue")
		asked = append(asked, token)
		var body io.Writer = w
		// Only the last page is forwarded, and too small for gzip.
		if next[token] != "" {
			w.Header().Set("Seawall-Mirror", "served")
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			body = zipped
		}
		fmt.Fprintf(body, `{"kind":"PodList","metadata":{"continue":%q},"items":[never decoded`, next[token])
	}))
	defer server.Close()
	client := &Client{url: server.URL, http: server.Client()}
	got, err := client.List(t.Context(), List{Path: "/?limit=1", Gzip: true, Paged: true})
	if err != nil || got.Attempts != 3 || got.Mirrored || !slices.Equal(asked, []string{"", "a+/=", "b"}) {
		t.Errorf("got %+v, %v, after asking for %q", got, err, asked)
	}
}

func TestAPageIsReadToItsEnd(t *testing.T) {
	long := `{"metadata":{"continue":"x"},"items":[` + strings.Repeat(" ", 1<<20)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, long) }))
	defer server.Close()
	client := &Client{url: server.URL, http: server.Client()}
	if got, err := client.fetch(t.Context(), List{Paged: true}); err != nil || got != (page{bytes: int64(len(long)), next: "x"}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := continueToken(json.NewDecoder(strings.NewReader(`{"items":[{"metadata":{}}],"metadata":{"continue":"x"}}`))); err == nil {
		t.Error("an item's metadata passed for the list's")
	}
}
