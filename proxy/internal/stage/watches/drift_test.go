package watches

import (
	"maps"
	"math"
	"net/http"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

type surplus map[string]int

func (s surplus) Surplus(time.Duration) map[string]int           { return maps.Clone(s) }
func (s surplus) Displaced(_, host string, _ time.Duration) bool { return host == "stand-in" }

func TestWhichWatchesDrift(t *testing.T) {
	const informer, kubectl, replaying = "&resourceVersion=5&timeoutSeconds=300", "&resourceVersion=5", "&timeoutSeconds=300"
	const slowReplay = "&resourceVersion=0&timeoutSeconds=300"
	upstreams := surplus{"even": 0, "full": 3, "failing": math.MaxInt, "stand-in": 0}
	for _, tt := range []struct {
		upstream, query string
		age             time.Duration
		moved           int
	}{
		{"even", informer, time.Hour, 0},
		{"full", informer, time.Hour, 3},
		{"full", informer, time.Second, 0},
		{"full", kubectl, time.Hour, 0},
		{"full", replaying, time.Hour, 0},
		{"full", slowReplay, time.Hour, 0},
		{"stand-in", informer, time.Hour, leastPace},
		{"failing", kubectl, time.Second, leastPace},
		{"removed", kubectl, time.Second, leastPace},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := New(100, prometheus.NewRegistry())
			defer r.Close()
			for range 20 {
				go stagetest.Serve(r.Wrap(func(_ http.ResponseWriter, req *exchange.Request) {
					req.Responded(&http.Response{StatusCode: http.StatusOK, Request: &http.Request{URL: &url.URL{Host: tt.upstream}}})
					if tt.query == slowReplay {
						req.Load.Delivered(exchange.Delivery{}) // the meter has stopped waiting for its end
					}
					<-req.Context().Done()
				}), stagetest.Request(stagetest.User("u"), "GET /api/v1/pods?watch=1"+tt.query))
			}
			time.Sleep(tt.age)
			r.Drift(upstreams, time.Minute)
			if synctest.Wait(); 20-r.Open() != tt.moved {
				t.Errorf("%+v: %d were moved", tt, 20-r.Open())
			}
		})
	}
}

func TestAClientsWatchesAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := New(1, prometheus.NewRegistry())
		defer r.Close()
		if first, second, other := r.start("a", true), r.start("a", true), r.start("b", true); *first != 0 || *second != http.StatusTooManyRequests || *other != 0 {
			t.Errorf("the first: %d, the second: %d, another's: %d", *first, *second, *other)
		}
	})
}
