package mirror

import (
	"math"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/store"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

// A selection is what a load returns.
type selection struct {
	revision int64
	objects  []*wire.Object
	// bytes is their size as items. left counts those of later pages, but with a selector
	// only says whether there can be any.
	bytes int
	left  int64
}

// selectSeated waits for a seat if the selection proves large, and then takes it anew, so
// that a request holds no objects while it waits.
func (r *reply) selectSeated() (_ selection, seat *fairqueue.Seat, why exchange.Reason) {
	picked, why := r.selectUpTo(largeAnswer)
	if why != "" || picked.bytes < largeAnswer {
		return picked, nil, why
	}
	if _, why := r.authorize(r.w, r.req); why != "" { // if a review is due, it should not hold a seat
		return selection{}, nil, why
	}
	if seat = r.egress.admit(r.req); seat == nil {
		return selection{}, nil, refuseForNow(r.w, r.req, *busy)
	}
	picked, why = r.selectUpTo(math.MaxInt)
	return picked, seat, why
}

// selectUpTo gives up at mostBytes.
func (r *reply) selectUpTo(mostBytes int) (picked selection, _ exchange.Reason) {
	turn := r.egress.awaitProcessor(r.req)
	if turn == nil {
		return picked, refuseForNow(r.w, r.req, *busy)
	}
	defer turn.Release()
	state, why := r.state()
	if why != "" {
		return picked, why
	}
	picked.revision = state.Revision
	for o := range state.Candidates(r.selector, r.from) {
		if !r.selector.Matches(o) {
			continue
		}
		picked.objects, picked.bytes = append(picked.objects, o), picked.bytes+r.form.ItemSize(o)
		if int64(len(picked.objects)) == r.limit {
			picked.left = r.countAfter(state, o)
			break
		}
		if picked.bytes >= mostBytes {
			break
		}
	}
	return picked, ""
}

// countAfter says, as the apiserver does, that there may be more if any object follows, matching or not.
// It too has an index of nodes, but none of labels.
func (r *reply) countAfter(state store.Snapshot, last *wire.Object) int64 {
	next, unlabelled := last.Key+"\x00", r.selector
	if r.selectsAll() {
		return int64(state.Count(r.selector, next))
	}
	unlabelled.Labels = store.Everything.Labels
	for range state.Candidates(unlabelled, next) {
		return 1
	}
	return 0
}

func (r *reply) state() (store.Snapshot, exchange.Reason) {
	state := r.copy.Store.Latest()
	held := state.Revision >= r.revision
	if r.freshness == exact {
		state, held = r.copy.Store.At(r.revision)
	}
	if !held {
		return state, noRevision
	}
	return state, ""
}
