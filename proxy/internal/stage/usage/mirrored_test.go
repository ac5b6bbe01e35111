package usage

import (
	"maps"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

func TestMirrorResultsAreCountedOnceAndWhileWatchesAreOpen(t *testing.T) {
	type uses = map[exchange.Reason]MirrorUse
	for line, open := range map[string]int{"GET /api/v1/pods": 0, "GET /api/v1/pods?watch=1&resourceVersion=5": 1} {
		synctest.Test(t, func(t *testing.T) {
			table, end := New(clientUses, time.Now), make(chan struct{})
			send := func(treat func(*exchange.Request), stays bool) {
				go stagetest.Serve(table.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
					if treat(req); stays {
						<-end
					}
				}), stagetest.Priced(pod(0), line, time.Millisecond))
			}
			want := func(when string, want uses) {
				synctest.Wait()
				if got := table.Rows()[0].Mirror; !maps.Equal(got, want) {
					t.Errorf("%s, %s: got %v, want %v", line, when, got, want)
				}
			}
			send((*exchange.Request).Sending, open > 0)
			want("with the mirror off", nil)

			send((*exchange.Request).Mirroring, open > 0)
			send(func(req *exchange.Request) { req.Mirror = "no-copy"; req.Sending(); req.Sending() }, open > 0)
			send(func(req *exchange.Request) { req.Mirror = "refused" }, false)
			want("at first", uses{exchange.Mirrored: {0.1, open}, "no-copy": {0.1, open}, "refused": {0.1, 0}})
			if time.Sleep(time.Hour); open > 0 {
				want("later", uses{exchange.Mirrored: {0, 1}, "no-copy": {0, 1}})
			}
			close(end)
			want("in the end", nil)
		})
	}
}
