package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"seawall.dev/seawall/proxy/internal/mirror/store"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

const (
	// mostHistoryReads bounds the small LISTs that one bridge may cost.
	mostHistoryReads = 2000
	// eventPause lets watchers keep up with the events found, which may be more than the ring holds.
	eventPause = 3 * time.Millisecond
)

// A 410 names the first revision that can be watched from, but only in its message.
var firstWatchable = regexp.MustCompile(`^too old resource version: \d+ \((\d+)\)$`)

var errRewritten = diverged(errors.New("the apiserver's past is not what was copied"))

// bridge carries the store over an apiserver's restart. The new process can be watched
// only from where it started, but etcd still has the past.
func (c *Copy) bridge(ctx context.Context, expired map[string]error) error {
	var earliest Apiserver
	var target int64
	known := c.Store.Latest().Revision
	for _, a := range c.config.Apiservers() {
		if first := firstRevision(expired[a.Host]); first > known && (target == 0 || first < target) {
			earliest, target = a, first
		}
	}
	c.mu.Lock()
	restarted := c.troubled
	c.host = earliest.Host
	c.mu.Unlock()
	if !restarted || target == 0 {
		return diverged(fmt.Errorf("no apiserver has the events after revision %d", known))
	}
	return c.catchUp(ctx, earliest, target)
}

// catchUp compares the store with the state at target, and traces each difference back to
// the events that made it. An object that both came and went on the way leaves no
// difference, and is missed.
func (c *Copy) catchUp(ctx context.Context, a Apiserver, target int64) error {
	h := history{copy: c, apiserver: a, known: c.Store.Latest()}
	if err := h.traceAll(ctx, target); tooOld(err) {
		return diverged(fmt.Errorf("etcd has compacted revision %d", h.known.Revision))
	} else if err != nil {
		return err
	}
	c.doubted.Store(false)
	slices.SortStableFunc(h.events, func(a, b wire.Event) int { return cmp.Compare(a.Object.Revision, b.Object.Revision) })
	for _, event := range append(h.events, wire.Event{Type: watch.Bookmark, Object: &wire.Object{Revision: target}}) {
		if err := c.apply(event); err != nil {
			return err
		}
		pause(ctx, eventPause)
	}
	return nil
}

// firstRevision returns zero if a refusal names none.
func firstRevision(refusal error) (revision int64) {
	if refusal == nil {
		return 0
	}
	if found := firstWatchable.FindStringSubmatch(refusal.Error()); found != nil {
		revision, _ = strconv.ParseInt(found[1], 10, 64)
	}
	return revision
}

// A history finds the events that followed a known state.
type history struct {
	copy      *Copy
	apiserver Apiserver
	known     store.Snapshot
	events    []wire.Event
	reads     int
}

var errLongGap = diverged(errors.New("too much has changed while no apiserver could be watched"))

func (h *history) traceAll(ctx context.Context, target int64) error {
	done, err := h.copy.awaitTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	present := make(map[string]bool, h.known.Len())
	var changed []*wire.Object
	_, _, err = h.copy.list(ctx, h.apiserver, listing{revision: target}, func(o *wire.Object) error {
		present[o.Key] = true
		if o.Revision <= h.known.Revision {
			return h.check(o.Key, o)
		}
		if changed = append(changed, o); len(changed) > mostHistoryReads {
			return errLongGap
		}
		return nil
	})
	for _, o := range changed {
		if err == nil {
			err = h.trace(ctx, o, o, target)
		}
	}
	for o := range h.known.Candidates(store.Everything, "") {
		if err == nil && !present[o.Key] {
			err = h.trace(ctx, o, nil, target)
		}
	}
	return err
}

// check compares an object's state at the known revision, or nil, with what is known.
func (h *history) check(key string, state *wire.Object) error {
	if had := h.known.Get(key); (had == nil) != (state == nil) || had != nil && !had.Same(state) {
		return errRewritten
	}
	return nil
}

// trace walks back from an object's state at a revision, which is nil if it was absent.
func (h *history) trace(ctx context.Context, named, state *wire.Object, revision int64) (err error) {
	for err == nil {
		switch {
		case state != nil && state.Revision <= h.known.Revision, state == nil && h.known.Get(named.Key) == nil:
			return h.check(named.Key, state)
		case state != nil:
			event := wire.Event{Type: watch.Modified, Object: state}
			revision = state.Revision - 1
			if state, err = h.read(ctx, named, revision); state == nil {
				event.Type = watch.Added
			}
			h.events = append(h.events, event)
		default:
			if state, revision, err = h.lastState(ctx, named, revision); err == nil {
				h.events = append(h.events, wire.Event{Type: watch.Deleted, Object: h.copy.Kind.At(state, revision+1)})
			}
		}
	}
	return err
}

// lastState searches for the revision before a known object's deletion.
func (h *history) lastState(ctx context.Context, named *wire.Object, absentAt int64) (*wire.Object, int64, error) {
	presentAt := h.known.Revision
	last, err := h.read(ctx, named, presentAt)
	if err == nil {
		err = h.check(named.Key, last)
	}
	for err == nil && presentAt+1 < absentAt {
		middle := (presentAt + absentAt) / 2
		var state *wire.Object
		if state, err = h.read(ctx, named, middle); state != nil {
			last, presentAt = state, middle
		} else {
			absentAt = middle
		}
	}
	return last, presentAt, err
}

func (h *history) read(ctx context.Context, named *wire.Object, revision int64) (state *wire.Object, _ error) {
	if h.reads++; h.reads > mostHistoryReads {
		return nil, errLongGap
	}
	_, _, err := h.copy.list(ctx, h.apiserver, listing{named.Namespace(), named.Name(), revision}, func(o *wire.Object) error {
		state = o
		return nil
	})
	return state, err
}
