package follow

import (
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
	errHurried = errors.New("a bookmark is needed")
	errDoubted = errors.New("the store must first be compared with etcd")
)

func (c *Copy) keepWatching(ctx context.Context) error {
	// expired has the refusals of the apiservers whose history starts after the store's revision.
	expired := map[string]error{}
	checked := ""
	var retries backoff
	for ctx.Err() == nil {
		a, failure := c.apiserver()
		if failure != nil {
			checked = ""
			pause(ctx, retries.after(failure))
			continue
		}
		if checked != a.Host {
			failure = c.checkOrigin(ctx, a)
		}
		began := time.Now()
		if checked = a.Host; failure == nil {
			failure = c.watch(ctx, a)
		}
		if errors.Is(failure, errDoubted) {
			failure = c.catchUp(ctx, a, c.Store.Latest().Revision)
		} else if tooOld(failure) {
			expired[a.Host] = failure
			if slices.ContainsFunc(c.config.Apiservers(), func(other Apiserver) bool { return expired[other.Host] == nil }) {
				c.leave(a)
				continue
			}
			failure = c.bridge(ctx, expired)
		}
		clear(expired)
		if err := c.note(a, failure); err != nil {
			return err
		}
		if failure != nil {
			checked = ""
		}
		pause(ctx, max(retries.after(failure), retryPause-time.Since(began)))
	}
	return nil
}

func tooOld(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// checkOrigin makes sure that an apiserver encodes objects as the first did.
func (c *Copy) checkOrigin(ctx context.Context, a Apiserver) error {
	release, err := a.release(ctx)
	if err != nil {
		return err
	}
	if release != c.release {
		return diverged(fmt.Errorf("the apiserver went from %.40q to %.40q", c.release, release))
	}
	nudge(c.proofs.wished) // the last proof may be old by now
	return nil
}

// watch follows the resource until it is time for another watch.
func (c *Copy) watch(ctx context.Context, a Apiserver) error {
	select {
	case <-c.proofs.hurry: // eager says as much
	default:
	}
	length := longWatch
	if c.proofs.eager() {
		length = shortWatch
	}
	ctx, stop := context.WithTimeout(ctx, length+overdue)
	defer stop()
	ctx, hurry := context.WithCancelCause(ctx)
	defer hurry(nil)
	if length == longWatch {
		go func() {
			select {
			case <-ctx.Done():
			case <-c.proofs.hurry:
				hurry(errHurried)
			}
		}()
	}
	err := c.stream(ctx, a, length)
	if errors.Is(context.Cause(ctx), errHurried) && !errors.Is(err, ErrDiverged) {
		return nil
	}
	return err
}

func (c *Copy) stream(ctx context.Context, a Apiserver, length time.Duration) error {
	response, err := a.get(ctx, CollectionPath(c.config.Resource, ""), url.Values{
		"watch": {"true"}, "allowWatchBookmarks": {"true"}, "timeoutSeconds": {strconv.Itoa(int(length.Seconds()))},
		"resourceVersion": {strconv.FormatInt(c.Store.Latest().Revision, 10)},
	}, c.Kind.Encoding.MediaType())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for event, err := range c.Kind.ReadEvents(response.Body) {
		if err == nil && c.doubted.Load() {
			return errDoubted
		} else if err == nil {
			err = c.apply(event)
		}
		if err != nil || event.Type == watch.Bookmark && length == shortWatch {
			return err
		}
	}
	return nil
}

func (c *Copy) apply(event wire.Event) error {
	if err := c.Store.Apply(event); err != nil {
		return diverged(err)
	}
	c.proofs.advance(c.Store.Latest().Revision)
	c.mu.Lock()
	c.troubled = false
	c.mu.Unlock()
	_ = c.reserve() // once it is open, that is only bookkeeping
	return nil
}
