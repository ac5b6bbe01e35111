package mirror

import (
	"context"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
)

// catchUpTime is how long a forwarded watch is given to come within a copy's ring. It also
// outlasts the second within which an ended watch makes an informer relist.
const catchUpTime = 2 * time.Second

// followForwarded counts the events of a watch that is forwarded for want of a copy. Once
// there is one, it ends the watch, so that its client resumes from memory.
func (m *Mirror) followForwarded(req *exchange.Request, q *query) (release func()) {
	ctx, end := context.WithCancel(req.Context())
	req.Request = req.Request.WithContext(ctx)
	// Only the bookmark that closes a replay gives its client a revision to resume from.
	var hasRevision atomic.Bool
	if hasRevision.Store(req.Load == nil); req.Load != nil && req.Load.EndsWithBookmark {
		req.Load.OnDelivered(func(d exchange.Delivery) { hasRevision.Store(d.Complete) })
	}
	var covered time.Time
	req.OnEvents(func(sent exchange.Events) {
		m.count(req, q, copies.Use{Client: req.Client, Cost: sent.Cost})
		switch {
		case !q.resumable() || !hasRevision.Load() || !isFresh(m.config.Copies.Find(q.key)):
			covered = time.Time{}
		case covered.IsZero():
			covered = time.Now()
		case time.Since(covered) >= catchUpTime:
			end()
		}
	})
	return end
}

func isFresh(e *copies.Entry) bool {
	if e == nil {
		return false
	}
	c := e.Copy()
	return c != nil && c.Current(time.Now().Add(-mostStale))
}
