// Package follow keeps a store equal to a resource on the apiservers, with one LIST and
// then one watch at a time, and proves when it is current.
//
// A stalled watch looks like a quiet one, so nothing is concluded from silence. A proof
// asks an apiserver for etcd's present revision, and holds once an event or a bookmark has
// brought the store that far. The store then has every write that was acknowledged before
// the proof began.
//
// Revisions say nothing of whose history they are: after a restore, etcd gives the same numbers
// to other writes. A restore ends every watch, so the store is trusted for as long as each watch
// runs to its end and the next follows at once. After any other interruption it answers nobody
// until it has been compared with etcd. Events that were missed cannot be rebuilt, so a copy that
// cannot be watched on from its revision ends.
package follow

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
	definition       *definition
	origin           origin
	proofs           *proofs
	compactionChecks *semaphore.Weighted

	mu sync.Mutex
	// host is the apiserver in use. A proof is quick only where the watch is.
	host string
}

// Open loads a copy, which Run must then keep.
func Open(ctx context.Context, config Config) (_ *Copy, err error) {
	c := &Copy{config: config, proofs: newProofs(), compactionChecks: semaphore.NewWeighted(mostCompactionChecks)}
	a, err := c.apiserver()
	if err != nil {
		return nil, err
	}
	if c.Kind, err = a.discover(ctx, config.Resource, config.Encoding); err != nil {
		return nil, err
	}
	if c.origin, err = c.readOrigin(ctx, a); err != nil {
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

// StreamsLists reports whether the apiserver has the feature WatchList.
func (c *Copy) StreamsLists() bool { return c.origin.streamsLists }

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
		if len(ready) == 0 {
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

func diverged(why error) error { return fmt.Errorf("%w: %w", ErrDiverged, why) }
