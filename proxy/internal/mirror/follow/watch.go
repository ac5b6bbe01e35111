package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

const (
	// An apiserver looks about once a second for watches with under 2 s left, and sends each
	// a bookmark. Nothing brings one sooner. A short watch that is opened right after a
	// bookmark is therefore due at the next look. Only speed rests on this.
	shortWatch, longWatch = 3 * time.Second, 5 * time.Minute
	// overdue is how long past its timeout a watch is taken to be stalled.
	overdue = 2 * time.Second
)

var (
	errRenewed     = errors.New("it is time for the next watch")
	errEndedEarly  = errors.New("the apiserver ended the watch before its timeout")
	errNotCompared = diverged(errors.New("it could not be compared with etcd in time"))
	errRewritten   = diverged(errors.New("the apiserver's past is not what was copied, as after a restore of etcd"))
)

func (c *Copy) keepWatching(ctx context.Context) error {
	// expired has the apiservers whose history starts after the store's revision.
	expired := map[string]bool{}
	checked := ""
	var attempts attempts
	for ctx.Err() == nil {
		a, failure := c.apiserver()
		if failure == nil && checked != a.Host {
			failure = c.checkOrigin(ctx, a)
		}
		began := time.Now()
		if failure == nil {
			failure = c.watch(ctx, a)
		}
		if time.Since(began) > giveUpAfter {
			attempts.reset()
		}
		if failure == nil && c.Interrupted() {
			// Only a watch that lasts is a success, or one that keeps breaking would cost LIST after LIST.
			if failure = c.compare(ctx, a); failure == nil {
				checked = a.Host
				continue
			}
		}
		if checked = a.Host; failure != nil {
			checked = ""
			c.proofs.interrupt()
			c.leave(a)
		}
		if tooOld(failure) {
			expired[a.Host] = true
			if slices.ContainsFunc(c.config.Apiservers(), func(other Apiserver) bool { return !expired[other.Host] }) {
				continue
			}
			failure = diverged(fmt.Errorf("no apiserver has the events after revision %d", c.Store.Latest().Revision))
		}
		clear(expired)
		// Whatever the cause, the copy's watchers hear nothing, and could at the apiserver.
		if errors.Is(failure, ErrDiverged) || attempts.keepFailing(failure != nil && a.ready()) {
			return failure
		}
		pause(ctx, attempts.pauseAfter(failure))
	}
	return nil
}

func tooOld(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// checkOrigin makes sure that an apiserver answers as the first did.
func (c *Copy) checkOrigin(ctx context.Context, a Apiserver) error {
	origin, err := c.readOrigin(ctx, a)
	if err != nil {
		return err
	}
	if origin != c.origin {
		return diverged(fmt.Errorf("the apiserver went from %s to %s", c.origin, origin))
	}
	nudge(c.proofs.wished) // the last proof may be old by now
	return nil
}

// watch follows the resource, and returns nil if it is time for another watch.
func (c *Copy) watch(ctx context.Context, a Apiserver) error {
	select {
	case <-c.proofs.hurry: // eager says as much
	default:
	}
	began, length := time.Now(), longWatch
	if c.proofs.eager() {
		length = shortWatch
	}
	ctx, stop := context.WithTimeout(ctx, length+overdue)
	defer stop()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	due := c.proofs.hurry
	if length == shortWatch {
		due = make(chan struct{}, 1)
	}
	go func() {
		select {
		case <-ctx.Done():
		case <-due:
			// Watches are spaced by keeping this one open. Between two, a restart would go unseen.
			pause(ctx, retryPause-time.Since(began))
			end(errRenewed)
		}
	}()
	err := c.stream(ctx, a, length, func() {
		if length == shortWatch {
			nudge(due)
		}
	})
	switch {
	case errors.Is(err, ErrDiverged):
		return err
	case errors.Is(err, errRenewed), errors.Is(context.Cause(ctx), errRenewed):
		return nil
	case err == nil && time.Since(began) < length-length/100: // the two clocks may differ in pace
		return errEndedEarly
	}
	return err
}

func (c *Copy) stream(ctx context.Context, a Apiserver, length time.Duration, onBookmark func()) error {
	response, err := a.get(ctx, CollectionPath(c.config.Resource, ""), url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "timeoutSeconds": {strconv.Itoa(int(length.Seconds()))},
		"resourceVersion": {strconv.FormatInt(c.Store.Latest().Revision, 10)},
	}, c.Kind.Encoding.MediaType())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for event, err := range c.Kind.ReadEvents(response.Body) {
		if err != nil {
			return err
		}
		if c.Interrupted() {
			return errRenewed // the apiserver can go on from here, so a comparison is worth its LIST
		}
		if err := c.Store.Apply(event); err != nil {
			return diverged(err)
		}
		c.proofs.advance(c.Store.Latest().Revision)
		_ = c.reserve() // once it is open, that is only bookkeeping
		if event.Type == watch.Bookmark {
			onBookmark()
		}
	}
	return nil
}

// compare ends an interruption if etcd, at the store's revision, has the store's objects.
func (c *Copy) compare(ctx context.Context, a Apiserver) error {
	// Its watchers hear nothing meanwhile.
	ctx, cancel := context.WithTimeoutCause(ctx, giveUpAfter, errNotCompared)
	defer cancel()
	done, err := c.awaitTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	known, found := c.Store.Latest(), 0
	_, _, err = c.list(ctx, a, listing{revision: known.Revision}, func(o *wire.Object) error {
		if had := known.Get(o.Key); had == nil || !had.Same(o) {
			return errRewritten
		}
		found++
		return nil
	})
	switch {
	case err != nil:
		return cmp.Or(context.Cause(ctx), err)
	case found != known.Len():
		return errRewritten
	}
	c.Store.ForgetPast() // two histories can lead to one state
	c.proofs.resume()
	return nil
}
