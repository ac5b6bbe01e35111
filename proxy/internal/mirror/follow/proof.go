package follow

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

const (
	// Proofs begin at least every idleProofs, and at most after each proofPause.
	idleProofs, proofPause = 10 * time.Second, 100 * time.Millisecond
	// eagerFor is how long after a reader's wish the next is expected.
	eagerFor = 3 * time.Second
	// A proof that is pending for stuckAfter has the copy try another apiserver.
	stuckAfter = 5 * time.Second
	// unprovedAfter is how long a copy may stay unproved while an apiserver is ready.
	unprovedAfter = 2 * time.Minute
	mostPending   = 64
	// mostCompactionChecks bounds those under way, since no queue admits them.
	mostCompactionChecks = 4

	// With these, the proof's LIST reads one key and most likely returns nothing.
	absentName, anyNamespace = "seawall:proof", "default"
)

// A proof is etcd's revision, as read after a moment.
type proof struct {
	began    time.Time
	revision int64
}

// proofs knows up to which moment a store is complete.
type proofs struct {
	// wished asks for a proof that begins later, and hurry for a watch that brings bookmarks.
	wished, hurry chan struct{}

	mu      sync.Mutex
	reached int64
	pending []proof
	// proved is when the last proof that holds began. moved is closed when it changes.
	proved   time.Time
	moved    chan struct{}
	lastWish time.Time
	// No proof counts while the watch is interrupted, or once they are revoked.
	interrupted, revoked bool
}

func newProofs() *proofs {
	return &proofs{wished: make(chan struct{}, 1), hurry: make(chan struct{}, 1), moved: make(chan struct{})}
}

func nudge(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

func (p *proofs) wish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastWish = time.Now()
	nudge(p.wished)
}

func (p *proofs) add(next proof) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending = append(p.pending[max(0, len(p.pending)-mostPending+1):], next)
	if p.settle(); len(p.pending) > 0 {
		nudge(p.hurry)
	}
}

// advance is told the store's revision, once readers can see it.
func (p *proofs) advance(revision int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reached = max(p.reached, revision)
	p.settle()
}

func (p *proofs) settle() {
	for !p.revoked && len(p.pending) > 0 && p.pending[0].revision <= p.reached {
		p.proved, p.pending = p.pending[0].began, p.pending[1:]
		p.announce()
	}
}

func (p *proofs) announce() {
	close(p.moved)
	p.moved = make(chan struct{})
}

func (p *proofs) interrupt() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interrupted = true
}

func (p *proofs) resume() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interrupted = false
	p.announce()
}

func (p *proofs) holds(moment time.Time) bool { return !p.interrupted && p.proved.After(moment) }

func (p *proofs) revoke() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.revoked, p.proved = true, time.Time{}
	p.announce()
}

func (p *proofs) stuck() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.interrupted && len(p.pending) > 0 && time.Since(p.pending[0].began) > stuckAfter
}

// eager reports whether a bookmark is, or will soon be, awaited.
func (p *proofs) eager() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.interrupted || len(p.pending) > 0 || time.Since(p.lastWish) < eagerFor
}

// Proved returns the latest moment before which the store is known to have every write.
// It is zero if there is none.
func (c *Copy) Proved() time.Time {
	c.proofs.mu.Lock()
	defer c.proofs.mu.Unlock()
	return c.proofs.proved
}

// Ended reports whether the copy will never be proved again.
func (c *Copy) Ended() bool {
	c.proofs.mu.Lock()
	defer c.proofs.mu.Unlock()
	return c.proofs.revoked
}

// Interrupted reports whether the store has yet to be compared with etcd.
func (c *Copy) Interrupted() bool {
	c.proofs.mu.Lock()
	defer c.proofs.mu.Unlock()
	return c.proofs.interrupted
}

// Current reports whether the store is known to have every write that was acknowledged
// before a moment.
func (c *Copy) Current(moment time.Time) bool {
	c.proofs.mu.Lock()
	defer c.proofs.mu.Unlock()
	return c.proofs.holds(moment)
}

// Prove waits until the store is Current. It reports false if the copy or ctx ends first, or
// no apiserver is there to ask.
func (c *Copy) Prove(ctx context.Context, moment time.Time) bool {
	p := c.proofs
	for first := true; ; first = false {
		p.mu.Lock()
		holds, revoked, moved := p.holds(moment), p.revoked, p.moved
		p.mu.Unlock()
		if first && !holds {
			p.wish()
		}
		if holds || revoked || len(c.config.Apiservers()) == 0 {
			return holds
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return false
		}
	}
}

func (c *Copy) keepProving(ctx context.Context) error {
	var attempts attempts
	var left time.Time
	possibleSince := time.Now()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-c.proofs.wished:
		case <-time.After(idleProofs):
		}
		a, failure := c.apiserver()
		if !a.ready() {
			possibleSince = time.Now()
		}
		if failure == nil {
			failure = c.beginProof(ctx, a)
		}
		if errors.Is(failure, ErrDiverged) || attempts.keepFailing(apierrors.IsForbidden(failure) || apierrors.IsNotFound(failure)) {
			return failure
		}
		if min(time.Since(possibleSince), time.Since(c.Proved())) > unprovedAfter {
			return ErrUnproved
		}
		if failure != nil || c.proofs.stuck() && time.Since(left) > stuckAfter {
			left = time.Now()
			c.leave(a)
		}
		if pause(ctx, proofPause+attempts.pauseAfter(failure)); failure != nil {
			nudge(c.proofs.wished)
		}
	}
	return nil
}

func (c *Copy) beginProof(ctx context.Context, a Apiserver) error {
	began, seen := time.Now(), c.Store.Latest().Revision
	list, err := c.listNothing(ctx, a, 0)
	switch {
	case err != nil:
		return err
	case list.Revision < seen:
		return diverged(fmt.Errorf("etcd went back from revision %d to %d, as after a restore", seen, list.Revision))
	}
	c.proofs.add(proof{began, list.Revision})
	return nil
}

// listNothing asks about a revision, or the present one for zero, at the least cost.
func (c *Copy) listNothing(ctx context.Context, a Apiserver, revision int64) (wire.List, error) {
	nothing := listing{name: absentName, revision: revision}
	if c.Kind.Namespaced {
		nothing.namespace = anyNamespace
	}
	list, _, err := c.list(ctx, a, nothing, func(*wire.Object) error { return nil })
	return list, err
}

// Uncompacted reports whether the apiserver, asked now, still lists at a revision.
func (c *Copy) Uncompacted(ctx context.Context, revision int64) bool {
	if !c.compactionChecks.TryAcquire(1) {
		return false
	}
	defer c.compactionChecks.Release(1)
	a, err := c.apiserver()
	if err == nil {
		_, err = c.listNothing(ctx, a, revision)
	}
	return err == nil
}
