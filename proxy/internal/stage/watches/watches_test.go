package watches

import (
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

// start returns where the watch's status code appears once it is over.
func (r *Registry) start(user string, answered bool) *int {
	code := new(int)
	go func() {
		*code = stagetest.Serve(r.Wrap(func(w http.ResponseWriter, req *exchange.Request) {
			if answered {
				stagetest.Answer(http.StatusOK)(w, req)
			}
			<-req.Context().Done()
		}), stagetest.Request(stagetest.User(user), "GET /api/v1/pods?watch=1&resourceVersion=5")).Code
	}()
	synctest.Wait()
	return code
}

func TestEndedWatchesAreNeverReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := New(10, prometheus.NewRegistry())
		open, unanswered, other := r.start("a", true), r.start("a", false), r.start("b", true)
		r.End("test", All, func(w *Watch) bool { return w.Caller.User.Name == "a" })
		if synctest.Wait(); *open != http.StatusOK || *unanswered != http.StatusTooManyRequests || *other != 0 {
			t.Errorf("open: %d, unanswered: %d, another's: %d", *open, *unanswered, *other)
		}
		r.Close()
		if late := r.start("b", true); *other != http.StatusOK || *late != http.StatusTooManyRequests || len(r.open) != 0 {
			t.Errorf("after closing, open: %d, new: %d, still known: %d", *other, *late, len(r.open))
		}
	})
}
