package mirror

import (
	"bufio"
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/pack"
	"seawall.dev/seawall/proxy/internal/mirror/store"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

const (
	// As at the apiserver, a watch with no timeout lasts between these two. None lasts longer,
	// since it is authorized only once and can outlive an apiserver.
	usualWatch, longestWatch = 30 * time.Minute, time.Hour
	bookmarkInterval         = time.Minute
	// A watch is ended once its copy is so far behind, since another replica may do better.
	// That is long enough for an apiserver to restart.
	mostStaleWatch = 2 * time.Minute
)

// An openWatch is one whose replay is over.
type openWatch struct {
	recipient
	bookmarks         bool
	cursor            *store.Cursor
	ends, bookmarkDue time.Time
	leave             func()
	// outage is nil unless it was begun in one, with which it ends.
	outage Outage
	// spared is what its events since the last bookmark would have cost the apiserver.
	spared time.Duration
	// These are nil until it is first resumed.
	timer  *time.Timer
	unlink func() bool
}

func (r *reply) serveWatch() exchange.Reason {
	ends := time.Now().Add(cmp.Or(r.timeout, wait.Jitter(usualWatch, 1)))
	cursor, why := r.beginWatch()
	if why != "" {
		return why
	}
	w := &openWatch{
		recipient: r.recipient, bookmarks: r.bookmarks, cursor: cursor, leave: r.entry.Watching(r.resumable()),
		ends: ends, bookmarkDue: time.Now().Add(bookmarkInterval),
	}
	if r.stale {
		w.outage = r.config.Outage
	}
	defer r.req.Finally(w.close)
	r.req.Suspend(w.resume)
	r.req.ForgetQuestion()
	return exchange.Mirrored
}

func (w *openWatch) close() {
	if w.timer != nil {
		w.timer.Stop()
		w.unlink()
	}
	w.leave()
	w.cursor.Close()
	w.end()
}

// beginWatch sends the headers and any replay, unless it returns a reason.
func (r *reply) beginWatch() (*store.Cursor, exchange.Reason) {
	replay := selection{revision: r.revision}
	var seat *fairqueue.Seat
	if r.freshness != resumed {
		var why exchange.Reason
		replay, seat, why = r.selectSeated()
		defer seat.Release()
		if why != "" {
			return nil, why
		}
	}
	cursor := r.copy.Store.Watch(r.selector, replay.revision, r.class())
	if cursor == nil {
		return nil, noRevision
	}
	// As at the apiserver, no other watch is compressed: its client may not expect that.
	gzipped := r.gzip && r.streamingList && replay.bytes > gzipFrom
	if why := r.begin(gzipped); why != "" {
		cursor.Close()
		return nil, why
	}
	sent := false
	defer func() {
		if !sent {
			cursor.Close()
			r.end()
		}
	}()
	r.trail.Record(auditv1.StageResponseStarted)
	r.out().seat = seat
	r.sendReplay(replay, gzipped)
	sent = true
	return cursor, ""
}

// class names the watchers that gather events together, so that no fleet slows the scheduler's.
func (r *reply) class() string {
	if r.req.CallerLevel <= exchange.ControlPlane {
		return "of " + r.req.Client.Workload
	}
	return r.req.CallerLevel.String()
}

func (r *reply) sendReplay(replay selection, gzipped bool) {
	began := time.Now()
	r.out().abandon = func() bool { return r.req.Context().Err() != nil || r.overstays(began) }
	r.send(func(w *bufio.Writer) (err error) {
		if gzipped {
			r.member = pack.Begin(w)
			err = r.packs.AddItems(r.member, w, r.form, replay.objects, r.compress)
		} else {
			r.form.WriteItems(w, replay.objects)
		}
		// With WatchList, the apiserver takes every watch that replays for a streaming list.
		if r.freshness != resumed && r.bookmarks && r.copy.StreamsLists() {
			r.writeEvents(w, r.form.Bookmark(replay.revision, true))
		}
		return err
	})
	r.out().abandon = nil
	r.out().flush()
}

func (w *openWatch) resume(wake func()) (over bool) {
	if w.timer == nil {
		w.timer, w.unlink = time.AfterFunc(w.untilDue(), wake), context.AfterFunc(w.req.Context(), wake)
	}
	for w.goesOn() {
		events, last, err := w.cursor.Next(wake)
		for _, event := range events {
			w.spared += exchange.EventCost(int64(w.form.ItemSize(event.Object)))
		}
		if w.sendAll(events...); err != nil {
			break
		}
		if last {
			if len(events) > 0 {
				time.Sleep(w.pacer.gathering(w.cursor.WokenTogether()))
			}
			w.paced = nil
			return false
		}
	}
	w.sendBookmark() // with it, a client whose selector has matched nothing for long can still resume
	if w.member != nil {
		w.send(w.member.End)
	}
	time.Sleep(min(exchange.ShortestWatch-time.Since(w.req.Arrived), time.Until(w.ends)))
	return true
}

func (w *openWatch) untilDue() time.Duration {
	return min(time.Until(w.ends), time.Until(w.bookmarkDue))
}

// goesOn sends a bookmark if one is due.
func (w *openWatch) goesOn() bool {
	switch now := time.Now(); {
	case w.req.Context().Err() != nil, !now.Before(w.ends): // it may have been blocked
		return false
	case w.outage != nil && !w.outage.Holds(w.copy.Proved()):
		return false
	case now.Before(w.bookmarkDue):
		return true
	case w.outage == nil && now.Sub(w.copy.Proved()) > mostStaleWatch:
		return false
	default:
		w.bookmarkDue = now.Add(bookmarkInterval)
		w.timer.Reset(w.untilDue())
		w.sendBookmark()
		w.entry.Count(copies.Use{Client: w.req.Client, Cost: w.spared})
		w.spared = 0
		return true
	}
}

func (w *openWatch) sendBookmark() {
	if w.bookmarks {
		w.sendAll(w.form.Bookmark(w.cursor.Reached(), false))
	}
}

func (r *recipient) sendAll(events ...wire.Event) {
	if len(events) == 0 {
		return
	}
	r.send(func(w *bufio.Writer) error {
		r.writeEvents(w, events...)
		return nil
	})
}

func (r *recipient) writeEvents(w *bufio.Writer, events ...wire.Event) {
	if r.member != nil {
		r.member.AddEvents(w, r.form, events)
		return
	}
	for _, event := range events {
		r.form.WriteEvent(w, event)
	}
}
