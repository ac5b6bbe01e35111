package replay

import (
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/admin/auditlog"
	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// requestTimeout is the apiserver's default. A watch that lasts longer has settled.
	requestTimeout = time.Minute
	// longestRun is how long any other request is followed, since a client may ask for more time.
	longestRun = 10 * time.Minute
)

// A run is a request between its arrival and its end.
type run struct {
	req    *exchange.Request
	logged auditlog.Request

	// The estimator writes these. timed says that a load's time is taken for work, and pending that
	// its cost is not known yet. That stays zero if the load says nothing of its like.
	timed, pending bool
	cost           time.Duration
}

func newRun(req *exchange.Request, logged *auditlog.Request) *run {
	r := &run{req: req, logged: *logged}
	if logged.Code == 0 && (logged.Ended || logged.Took < requestTimeout) {
		r.logged.Code = http.StatusOK // the log ends first
	}
	return r
}

func (r *run) served() bool { return r.logged.Code/100 == 2 }

// failed includes a request that was never answered.
func (r *run) failed() bool {
	return r.logged.Code == 0 || r.logged.Code >= http.StatusInternalServerError
}

func (r *run) staysOpen() bool { return r.req.Kind == exchange.Watch || r.req.Kind == exchange.Stream }

func (r *run) light() bool {
	req := r.req
	return r.logged.Ended && req.Info.IsResourceRequest && !req.Aggregated && (req.Kind == exchange.Read || req.CallerLevel == exchange.Heartbeats) && !r.staysOpen()
}

// worked is its time without what it is known to have waited.
func (r *run) worked() time.Duration { return r.logged.Took - r.logged.Waited }

func (r *run) ends() time.Time {
	if r.staysOpen() || !r.logged.Ended {
		return r.logged.Arrived.Add(min(r.logged.Took, requestTimeout))
	}
	return r.logged.Arrived.Add(min(r.logged.Took, longestRun))
}
