package copies_test

import (
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/follow"
	"seawall.dev/seawall/proxy/internal/mirror/mirrortest"
)

// anyKind serves its pods under the names of three resources.
type anyKind struct{ mirrortest.Apiserver }

func (a *anyKind) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path != "/api/v1" {
		return a.Apiserver.RoundTrip(r)
	}
	const served = `"kind":"Pod","namespaced":true,"verbs":["list","watch"]}`
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(
		`{"resources":[{"name":"a",` + served + `,{"name":"b",` + served + `,{"name":"c",` + served + `]}`))}, nil
}

func TestMemoryGoesToTheCopiesThatSpareTheApiserverMost(t *testing.T) {
	type costs map[string]time.Duration
	for name, tt := range map[string]struct {
		listed        string
		before, after costs
		direct        bool
		want          string
		// The newcomer's own first try is one of the loads.
		mostLoads int64
	}{
		"a costly newcomer":           {before: costs{"a": 1, "b": 5}, after: costs{"a": 1, "b": 5, "c": 100}, want: "bc", mostLoads: 5},
		"one of like worth":           {before: costs{"a": 5, "b": 5}, after: costs{"a": 5, "b": 5, "c": 6}, want: "ab", mostLoads: 3},
		"one that would spare little": {before: costs{"a": 1, "b": 5}, after: costs{"a": 1, "b": 5, "c": 100}, direct: true, want: "ab", mostLoads: 3},
		"once the others have left":   {before: costs{"a": 100, "b": 100}, after: costs{"b": 100, "c": 1}, want: "bc", mostLoads: 4},
		"never a listed one's":        {listed: "a", before: costs{"a": 1, "b": 5}, after: costs{"b": 5, "c": 100}, want: "ac", mostLoads: 5},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				apiserver := new(anyKind)
				apiserver.Put("p", "n", 0)
				choice, _ := copies.ParseChoice(strings.Fields("auto " + tt.listed))
				set := copies.New(copies.Config{
					Choice: choice, Memory: 10 << 20, Log: slog.New(slog.DiscardHandler), // two rings
					Apiservers:  func() []follow.Apiserver { return []follow.Apiserver{{Host: "fake", Transport: apiserver}} },
					MemoryShort: func() bool { return false },
					Discovered:  func() []*metav1.APIResourceList { return nil },
					StoredBytes: func(schema.GroupResource) int64 { return 0 },
				}, prometheus.NewRegistry())
				var running sync.WaitGroup
				running.Go(func() { set.Run(t.Context()) })
				t.Cleanup(func() { running.Wait(); time.Sleep(time.Second) })
				ask := func(asked costs, seconds int) {
					for range seconds {
						for resource, cost := range asked {
							key := copies.Key{Resource: schema.GroupVersionResource{Version: "v1", Resource: resource}}
							set.Count(key, copies.Use{Client: exchange.Client{Name: "one"}, Cost: cost * time.Millisecond, Direct: tt.direct && resource == "c"})
							set.Open(key)
						}
						time.Sleep(time.Second)
					}
				}
				if ask(tt.before, 60); tt.listed != "" {
					tt.after[tt.listed] = 0
				}
				ask(tt.after, 150)
				open := ""
				for _, s := range set.Statuses() {
					if s.State == copies.Open {
						open += s.Resource.Resource
					}
				}
				if reserved, share := set.Memory(); open != tt.want || reserved > share || apiserver.Loads.Load() > tt.mostLoads {
					t.Errorf("%q are open, with %d bytes, after %d loads", open, reserved, apiserver.Loads.Load())
				}
			})
		})
	}
}
