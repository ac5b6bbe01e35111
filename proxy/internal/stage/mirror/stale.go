package mirror

import (
	"net/http"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
)

// An Outage says what a copy that was last proved at some moment may do while no apiserver answers.
type Outage interface {
	// Allows returns the caller if the copy may answer a request, or nil.
	Allows(req *exchange.Request, proved time.Time) *exchange.Caller
	// Holds reports whether it may go on.
	Holds(proved time.Time) bool
}

// After a 429 client-go would only ask again. After this, it sends a LIST that accepts old state.
var noConsistentRead = &status.Refusal{
	Code: http.StatusInternalServerError, Reason: "outage",
	Message: "seawall: no apiserver answers, so there is no consistent read. A LIST with resourceVersion=0 gets the last known state.",
}

// answerStale returns nothing, and has written nothing, unless the request is over.
func (m *Mirror) answerStale(w http.ResponseWriter, req *exchange.Request, q *query) exchange.Reason {
	if m.config.Outage == nil || !m.lists(q) {
		return ""
	}
	e := m.config.Copies.Find(q.key)
	if e == nil {
		return ""
	}
	c := e.Copy()
	switch {
	case c == nil || m.config.Outage.Allows(req, c.Proved()) == nil:
		return ""
	case q.streamingList && (q.freshness == latest || !c.StreamsLists()):
		noConsistentRead.Write(w, req)
		return refused
	case q.freshness == latest, q.freshness == exact, q.revision > c.Store.Latest().Revision, unfit(c, q) != "":
		return ""
	}
	r := m.replyTo(w, req, q, e, c)
	r.stale = true
	if why := r.serve(); why == exchange.Mirrored || why == refused {
		return why
	}
	return ""
}

// authorize goes by the apiserver's last word only for a stale answer.
func (r *reply) authorize(w http.ResponseWriter, req *exchange.Request) (*exchange.Caller, exchange.Reason) {
	if !r.stale {
		return r.Mirror.authorize(w, req)
	}
	if caller := r.config.Outage.Allows(req, r.copy.Proved()); caller != nil {
		return caller, ""
	}
	return nil, unauthorized
}
