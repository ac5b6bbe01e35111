package mirror

import (
	"bufio"
	"cmp"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/copies"
	"seawall.dev/seawall/proxy/internal/mirror/store"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

const (
	// As at the apiserver, a watch with no timeout lasts between these two. None lasts longer,
	// since it is authorized only once and outlives the apiserver's restarts.
	usualWatch, longestWatch = 30 * time.Minute, time.Hour
	bookmarkInterval         = time.Minute
	// A watch is ended once its copy is so far behind, since another replica may do better.
	// That is long enough for an apiserver to restart.
	mostStaleWatch = 2 * time.Minute
)

func (r *reply) serveWatch() exchange.Reason {
	length := cmp.Or(r.timeout, wait.Jitter(usualWatch, 1))
	timeout := time.NewTimer(length)
	defer timeout.Stop()
	cursor, why := r.openWatch()
	if why != "" {
		return why
	}
	defer r.end()
	defer cursor.Close()
	defer r.entry.Watching(r.resumable())()
	r.relay(cursor, timeout.C)
	r.sendBookmark(cursor) // with it, a client whose selector has matched nothing for long can still resume
	time.Sleep(min(exchange.ShortestWatch, length) - time.Since(r.req.Arrived))
	return exchange.Mirrored
}

// openWatch sends the headers and any replay, unless it returns a reason.
func (r *reply) openWatch() (*store.Cursor, exchange.Reason) {
	replay := selection{revision: r.revision}
	if r.freshness != resumed {
		picked, seat, why := r.selectSeated()
		defer seat.Release()
		if replay = picked; why != "" {
			return nil, why
		}
	}
	cursor := r.copy.Store.Watch(r.selector, replay.revision, r.class())
	if cursor == nil {
		return nil, noRevision
	}
	if why := r.begin(http.Header{}); why != "" {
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
	r.audit(auditv1.StageResponseStarted)
	r.sendReplay(replay)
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

// sendReplay gives up on a client that is so slow that it alone keeps old objects alive.
func (r *reply) sendReplay(replay selection) {
	deadline, revision := time.Now().Add(listTimeout), replay.revision
	r.out.abandon = func() bool {
		return r.req.Context().Err() != nil || time.Now().After(deadline) && (revision < r.copy.Store.Oldest() || r.copy.Proved().IsZero())
	}
	r.send(func(w *bufio.Writer) error {
		for _, o := range replay.objects {
			r.form.WriteEvent(w, wire.Event{Type: watch.Added, Object: o})
		}
		if r.marksReplayEnd {
			r.form.WriteEvent(w, r.form.Bookmark(revision, true))
		}
		return nil
	})
	r.out.abandon = nil
	r.out.flush()
}

// relay sends events until the watch is to end.
func (r *reply) relay(cursor *store.Cursor, timeout <-chan time.Time) {
	bookmarks := time.NewTicker(bookmarkInterval)
	defer bookmarks.Stop()
	for {
		more, err := r.sendEvents(cursor)
		if err != nil {
			return
		}
		select {
		case <-more:
		case <-bookmarks.C:
			if time.Since(r.copy.Proved()) > mostStaleWatch {
				return
			}
			r.sendBookmark(cursor)
			r.entry.Used(copies.MemberOf(r.req))
		case <-timeout:
			return
		case <-r.req.Context().Done():
			return
		}
	}
}

// atOnce is a closed channel.
var atOnce = func() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// sendEvents sends a few, and returns a channel that is closed when there may be more.
func (r *reply) sendEvents(cursor *store.Cursor) (more <-chan struct{}, err error) {
	if r.req.Context().Err() != nil {
		return nil, nil // it may have been blocked
	}
	events, more, err := cursor.Next()
	r.sendAll(events...)
	if more == nil {
		return atOnce, err
	}
	if len(events) > 0 {
		time.Sleep(r.egress.gathering(cursor.Crowd()))
	}
	return more, nil
}

func (r *reply) sendBookmark(cursor *store.Cursor) {
	if r.bookmarks {
		r.sendAll(r.form.Bookmark(cursor.Reached(), false))
	}
}

func (r *reply) sendAll(events ...wire.Event) {
	if len(events) == 0 {
		return
	}
	r.send(func(w *bufio.Writer) error {
		for _, event := range events {
			r.form.WriteEvent(w, event)
		}
		return nil
	})
}
