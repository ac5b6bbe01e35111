// Package follow keeps a store equal to a resource on the apiservers, with one LIST and
// then one watch at a time, and proves when it is current.
//
// A stalled watch looks like a quiet one, so nothing is concluded from silence. A proof
// asks an apiserver for etcd's present revision, and holds once an event or a bookmark has
// brought the store that far. The store then has every write that was acknowledged before
// the proof began.
package follow

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"seawall.dev/seawall/proxy/internal/mirror/store"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

// Why a copy cannot be opened, or has ended. The apiserver's refusals are StatusErrors.
var (
	ErrNoApiserver = errors.New("no apiserver is ready")
	ErrNotServed   = errors.New("the apiserver serves no such resource that can be listed and watched")
	ErrTooLarge    = errors.New("it does not fit in the mirror's share of the memory limit")
	ErrRedefined   = errors.New("its CustomResourceDefinition has changed")
	ErrDiverged    = errors.New("it cannot be continued")
	ErrUnproved    = errors.New("it could not be proved current, although an apiserver is ready")
)

const (
	// The pause after a failure doubles from the first to the second.
	retryPause, longestPause = 250 * time.Millisecond, 4 * time.Second
	// An apiserver that has just started refuses everyone for a moment.
	refusedAfter = 10 * time.Second
)

// Config says what to copy.
type Config struct {
	Resource schema.GroupVersionResource
	Encoding wire.Encoding
	// Since is the revision to start from, or zero for the present.
	Since int64
	// Apiservers returns those that are ready, or else those that are unwell, always in the same order.
	Apiservers func() []Apiserver
	// Loading has a place for each LIST of a whole resource that may run at once. No queue admits those.
	Loading chan struct{}
	// Reserve sets the memory that the copy holds, and reports whether it may go on loading.
	Reserve func(bytes int64) bool
}

// A Copy is one resource in one encoding.
type Copy struct {
	Kind  *wire.Kind
	Store *store.Store
	// Warnings are those that the apiserver sends with every read of the resource.
	Warnings []string

	config Config
	// definition is nil for a built-in resource.
	definition *definition
	release    string
	proofs     *proofs
	// doubted says that every apiserver has been down, so that etcd may have been restored.
	doubted atomic.Bool

	mu sync.Mutex
	// host is the apiserver in use. A proof is quick only where the watch is.
	host string
	// troubled says that an apiserver has failed since the watch last brought anything.
	troubled     bool
	refusedSince time.Time
}

// Open loads a copy, which Run must then keep.
func Open(ctx context.Context, config Config) (_ *Copy, err error) {
	c := &Copy{config: config, proofs: newProofs()}
	a, err := c.apiserver()
	if err != nil {
		return nil, err
	}
	if c.Kind, err = a.discover(ctx, config.Resource, config.Encoding); err != nil {
		return nil, err
	}
	if c.release, err = a.release(ctx); err != nil {
		return nil, err
	}
	if !BuiltIn(config.Resource.GroupVersion()) {
		if c.definition, err = c.readDefinition(ctx, a); err != nil {
			return nil, err
		}
	}
	if err := c.load(ctx, a); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Copy) load(ctx context.Context, a Apiserver) error {
	c.Store = store.New(c.Kind)
	done, err := c.awaitTurn(ctx)
	if err != nil {
		return err
	}
	defer done()
	began := time.Now()
	list, warnings, err := c.list(ctx, a, listing{revision: c.config.Since}, func(o *wire.Object) error {
		c.Store.Load(o)
		return c.reserve()
	})
	if err != nil {
		return err
	}
	c.Kind.Envelope, c.Warnings = list.Envelope, warnings
	c.Store.Begin(list.Revision)
	if c.proofs.advance(list.Revision); c.config.Since == 0 {
		c.proofs.add(proof{began, list.Revision})
	}
	return c.reserve()
}

func (c *Copy) awaitTurn(ctx context.Context) (done func(), _ error) {
	select {
	case c.config.Loading <- struct{}{}:
		return func() { <-c.config.Loading }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (c *Copy) reserve() error {
	if _, bytes := c.Store.Memory(); !c.config.Reserve(bytes) {
		return ErrTooLarge
	}
	return nil
}

// Run keeps the copy until ctx ends or it can no longer be trusted, and returns which.
func (c *Copy) Run(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	var tasks sync.WaitGroup
	tasks.Go(func() { end(c.keepWatching(ctx)) })
	tasks.Go(func() { end(c.keepProving(ctx)) })
	if c.definition != nil {
		tasks.Go(func() { c.followDefinition(ctx, end) })
	}
	<-ctx.Done()
	c.proofs.revoke()
	c.Store.Close()
	tasks.Wait()
	return context.Cause(ctx)
}

// apiserver returns the one in use for as long as that is ready.
func (c *Copy) apiserver() (Apiserver, error) {
	ready := c.config.Apiservers()
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(ready, func(a Apiserver) bool { return a.Host == c.host })
	if i < 0 {
		c.troubled = c.troubled || c.host != ""
		if len(ready) == 0 {
			c.doubted.Store(true)
			return Apiserver{}, ErrNoApiserver
		}
		i = rand.IntN(len(ready))
		c.host = ready[i].Host
	}
	return ready[i], nil
}

// leave moves on from an apiserver to the next, if it is still the one in use.
func (c *Copy) leave(a Apiserver) {
	ready := c.config.Apiservers()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.host == a.Host && len(ready) > 0 {
		i := slices.IndexFunc(ready, func(other Apiserver) bool { return other.Host == a.Host })
		c.host = ready[(i+1)%len(ready)].Host
	}
}

// note takes the outcome of a request, and returns an error only if the copy must end.
func (c *Copy) note(a Apiserver, failure error) error {
	if errors.Is(failure, ErrDiverged) {
		return failure
	}
	if failure != nil {
		c.leave(a)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.troubled = c.troubled || failure != nil
	switch {
	case !apierrors.IsForbidden(failure) && !apierrors.IsNotFound(failure):
		c.refusedSince = time.Time{}
	case c.refusedSince.IsZero():
		c.refusedSince = time.Now()
	case time.Since(c.refusedSince) >= refusedAfter:
		return failure
	}
	return nil
}

func diverged(why error) error { return fmt.Errorf("%w: %w", ErrDiverged, why) }

// A backoff spaces the attempts of one task.
type backoff struct{ last time.Duration }

// after returns how long to pause after an outcome.
func (b *backoff) after(failure error) time.Duration {
	if failure == nil || errors.Is(failure, ErrNoApiserver) { // that one cost nobody anything
		b.last = 0
	}
	if failure == nil {
		return 0
	}
	b.last = min(max(2*b.last, retryPause), longestPause)
	return wait.Jitter(b.last, 0.5)
}

func pause(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
