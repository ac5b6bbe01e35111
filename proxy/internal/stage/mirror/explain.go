package mirror

import (
	"cmp"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
)

// KeyOf names the copy that a request would need, unless none could answer it.
func (m *Mirror) KeyOf(req *exchange.Request) (_ copies.Key, understood bool) {
	if !m.concerns(req) {
		return copies.Key{}, false
	}
	q, _ := m.understand(req)
	if q == nil {
		return copies.Key{}, false
	}
	return q.key, true
}

// Explain says what the mirror would do at present, short of asking the apiserver.
func (m *Mirror) Explain(req *exchange.Request) {
	if req.Explanation == nil || !m.concerns(req) {
		return
	}
	q, why := m.understand(req)
	if q != nil {
		why = cmp.Or(m.presentOutcome(req, q), exchange.Mirrored)
	}
	req.Mirror, req.Explanation.MirrorReason = why, Meaning(why)
}

func (m *Mirror) presentOutcome(req *exchange.Request, q *query) exchange.Reason {
	e := m.config.Copies.Find(q.key)
	switch {
	case e == nil || e.Copy() == nil:
		return noCopy
	case m.goesDirect(req, q, e.Copy()):
		return alone
	case !isFresh(e):
		return noProof
	}
	return unfit(e.Copy(), q)
}
