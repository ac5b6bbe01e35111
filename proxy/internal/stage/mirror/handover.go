package mirror

import (
	"context"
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
	var covered time.Time
	req.OnEvents(func(sent exchange.Events) {
		e := m.config.Copies.Find(q.key)
		switch {
		case e == nil && m.opensOnDemand(q) && m.demands.raise(demandKey{copy: q.key}, sent.Cost):
			present := *q
			present.freshness = recent // its revision is long past
			m.enlist(req, &present)
		case e == nil || !q.resumable() || !isFresh(e):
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
	c := e.Copy()
	return c != nil && time.Since(c.Proved()) < mostStale
}
