package mirror

import (
	"context"
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/follow"
)

const (
	// mostStale is how far behind etcd a copy may be for a request that takes any state.
	mostStale = 30 * time.Second
	// proofTime is about what a proof takes, since an apiserver sends bookmarks once a second.
	proofTime = time.Second
	// A request waits at least so long for a proof.
	proofWait = 3 * time.Second
	// After slowFor, forwarding gets another try.
	slowFor, mostSlow = time.Minute, 1024
)

// neededMoment returns the moment up to which a copy must be complete to answer.
func neededMoment(req *exchange.Request, q *query, c *follow.Copy) time.Time {
	if q.freshness == latest || q.freshness != resumed && q.revision > c.Store.Latest().Revision {
		return req.Arrived
	}
	return req.Arrived.Add(-mostStale)
}

func isLoading(c *follow.Copy) bool { return c == nil || c.Interrupted() }

// A sender is a workload that asks for one shape. The apiserver's own queues are by user.
type sender struct {
	workload string
	shape    exchange.Shape
}

// apiserverIsQuicker reports whether a load is answered sooner if it is forwarded than if it waits
// for a proof. The lowest level, where storms are, has no claim to the apiserver's time.
func (m *Mirror) apiserverIsQuicker(req *exchange.Request, q *query) bool {
	if req.Load == nil || q.withdrawn || req.Level == exchange.Lowest {
		return false
	}
	cost, _ := req.Price.LikelyWork()
	_, slow := m.slow.Get(sender{req.Client.Workload, req.Shape()})
	return !slow && m.config.Delay(req)+cost < proofTime
}

// timeForwarded notes a load that the apiserver is slow to answer. Its price does not show what it
// waits for there.
func (m *Mirror) timeForwarded(req *exchange.Request) {
	var sent time.Time
	req.OnSend(func() { sent = time.Now() })
	req.OnResponse(func(response *http.Response) {
		if response.StatusCode == http.StatusOK && time.Since(sent) > proofTime {
			m.slow.Set(sender{req.Client.Workload, req.Shape().Clone()}, struct{}{}, slowFor)
		}
	})
}

// goesDirect reports whether a request is better off not waiting for a copy, which is nil while it opens.
func (m *Mirror) goesDirect(req *exchange.Request, q *query, c *follow.Copy) bool {
	switch {
	case c != nil && c.Current(neededMoment(req, q, c)):
		return false
	case isLoading(c) && req.Load != nil: // which may take a minute, but two large LISTs would only slow each other
		return costOf(req, q) < exchange.HeavyCost && req.Level != exchange.Lowest
	}
	return m.apiserverIsQuicker(req, q)
}

// longestWait is as long as a load would take at the apiserver, where it would slow the proof or the
// copy's own LIST for everyone.
func (m *Mirror) longestWait(req *exchange.Request, e *copies.Entry) time.Duration {
	if req.Load == nil {
		return proofWait
	}
	longest := m.config.Queue.FirstLoadWait
	if !isLoading(e.Copy()) {
		cost, _ := req.Price.LikelyWork()
		longest = min(longest, m.config.Delay(req)+cost)
	}
	return max(longest, proofWait)
}

// await returns a copy that is as current as the query demands, or else why there is none.
func (m *Mirror) await(req *exchange.Request, q *query, e *copies.Entry) (*follow.Copy, exchange.Reason) {
	ctx, cancel := context.WithTimeout(req.Context(), m.longestWait(req, e))
	defer cancel()
	for c := e.Await(ctx, nil); ; c = e.Await(ctx, c) {
		if why := unfit(c, q); why != "" {
			return nil, why
		}
		switch proved := c.Prove(ctx, neededMoment(req, q, c)); {
		case !proved && c.Ended(): // its successor may do
		case !proved:
			return nil, noProof
		// Later pages need no check: the store keeps a state for no longer than etcd does by default.
		case q.freshness == exact && q.from == "" && !c.Uncompacted(ctx, q.revision):
			return nil, noRevision
		default:
			return c, ""
		}
	}
}

// unfit returns why a copy cannot answer however current it is, if it cannot.
func unfit(c *follow.Copy, q *query) exchange.Reason {
	switch {
	case c == nil:
		return noCopy
	case q.namespaced && !c.Kind.Namespaced:
		return bySelector
	case q.needsWatchList && !c.StreamsLists():
		return byParameter
	case (q.freshness == exact || q.freshness == resumed) && q.revision < c.Store.Oldest():
		return noRevision
	}
	return ""
}
