package history

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// BenchmarkGET has all that is done to count a request, for top too: 200 workloads send 1,000
// a second, and each minute is written.
func BenchmarkGET(b *testing.B) {
	now, d := time.Now(), &disk{dir: b.TempDir(), maxSize: 1 << 28}
	table := usage.New(1<<14, func() time.Time { return now })
	recorder := NewRecorder(Sources{Usage: table, Storms: func() []storm.Storm { return nil }}, now, func(minute *policyv1.History) {
		if err := d.write(minute); err != nil {
			b.Fatal(err)
		}
	})
	count := table.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
		req.Status = http.StatusOK
		req.Tally.AddBytes(1000)
	})
	var requests []*exchange.Request
	for i := range 200 {
		requests = append(requests, stagetest.Request(stagetest.Pod("apps", fmt.Sprint("app-", i), "pod"), "GET /api/v1/namespaces/apps/configmaps/c"))
	}
	for i := 0; b.Loop(); i++ {
		if count(nil, requests[i%len(requests)]); i%1000 == 999 {
			now = now.Add(time.Second)
			recorder.Tick(now)
		}
	}
}
