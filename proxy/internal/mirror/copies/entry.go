package copies

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"seawall.dev/seawall/proxy/internal/mirror/follow"
)

// A State is where a copy stands.
type State string

// The states. A copy that is not open stays in its last until it may be tried again.
const (
	Opening State = "opening"
	Open    State = "open"
	// Idle is for one whose clients have gone, and Dropped for one that could not be kept equal.
	Idle    State = "idle"
	Dropped State = "dropped"
	// Forbidden says that seawall's own user may not read it.
	Forbidden State = "forbidden"
	TooLarge  State = "too-large"
	NotServed State = "not-served"
	Failed    State = "failed"
)

var errIdle = errors.New("its clients have gone")

// endingOf returns the state in which an error leaves a copy, and for how long.
func endingOf(err error) (State, time.Duration) {
	switch {
	case errors.Is(err, errIdle):
		return Idle, 0
	case errors.Is(err, follow.ErrDiverged):
		return Dropped, time.Second
	case errors.Is(err, follow.ErrRedefined):
		return Dropped, 5 * time.Second // until every apiserver has taken the change up
	case errors.Is(err, follow.ErrTooLarge):
		return TooLarge, 10 * time.Minute // each try costs a LIST
	case errors.Is(err, follow.ErrUnproved):
		return Failed, time.Minute
	case apierrors.IsForbidden(err):
		return Forbidden, 30 * time.Second
	case errors.Is(err, follow.ErrNotServed), apierrors.IsNotFound(err):
		return NotServed, 30 * time.Second
	case errors.Is(err, follow.ErrNoApiserver), apierrors.IsTooManyRequests(err): // as from a cold watch cache
		return Failed, time.Second
	default:
		return Failed, 10 * time.Second
	}
}

// An Entry is one attempt at a copy.
type Entry struct {
	key Key
	set *Set
	// since is the revision that it should start from, or zero.
	since   int64
	settled chan struct{} // closed when it is no longer opening
	stand   atomic.Pointer[standing]

	users            Crowd
	watches, holders atomic.Int64
	served, reserved atomic.Int64
	// stop is set under the set's mutex, once it has been started.
	stop context.CancelCauseFunc
}

type standing struct {
	state State
	began time.Time
	// copy is nil unless it is open. The other two are for one that has ended.
	copy    *follow.Copy
	problem error
	retryAt time.Time
}

// State returns where it stands at present.
func (e *Entry) State() State { return e.stand.Load().state }

// Copy returns nil unless it is open.
func (e *Entry) Copy() *follow.Copy { return e.stand.Load().copy }

// Await returns the copy as soon as it is open, or nil if it fails or ctx ends.
func (e *Entry) Await(ctx context.Context) *follow.Copy {
	select {
	case <-e.settled:
	case <-ctx.Done():
	}
	return e.Copy()
}

// Used notes a client that is being served. A watch should call it each minute.
func (e *Entry) Used(by Member) { e.users.Add(by, e.set.FleetSize()) }

// Served counts an answer.
func (e *Entry) Served() { e.served.Add(1) }

// Watching counts a watch until done is called. One that would not be resumed keeps the
// copy open.
func (e *Entry) Watching(resumable bool) (done func()) {
	count := func(change int64) {
		if e.watches.Add(change); !resumable {
			e.holders.Add(change)
		}
	}
	count(1)
	return func() { count(-1) }
}

func (e *Entry) idle() bool {
	s := e.stand.Load()
	return s.state == Open && time.Since(s.began) > idleAfter && e.holders.Load() == 0 && 2*e.users.Count(idleAfter) < e.set.FleetSize()
}

// reserve refuses only a copy that is opening. Among open ones, the set chooses.
func (e *Entry) reserve(bytes int64) bool {
	more := bytes - e.reserved.Swap(bytes)
	return e.set.reserved.Add(more) <= e.set.config.Memory || e.State() == Open
}

func (e *Entry) run(ctx context.Context) {
	log := e.set.config.Log.With("resource", e.key.Resource.GroupResource().String(), "version", e.key.Resource.Version, "encoding", e.key.Encoding.String())
	c, err := e.open(ctx)
	if err == nil {
		e.stand.Store(&standing{state: Open, began: time.Now(), copy: c})
		bytes, _ := c.Store.Memory()
		log.Info("mirror opened a copy", "objects", c.Store.Latest().Len(), "bytes", bytes)
		close(e.settled)
		err = c.Run(ctx)
	} else {
		defer close(e.settled)
	}
	state, pause := endingOf(err)
	e.reserve(0)
	e.stand.Store(&standing{state: state, began: time.Now(), problem: err, retryAt: time.Now().Add(pause)})
	if errors.Is(context.Cause(ctx), context.Canceled) {
		return // seawall is stopping
	}
	e.set.endings.WithLabelValues(string(state)).Inc()
	switch {
	case state == Idle:
		log.Info("mirror closed a copy", "cause", err)
	case c != nil:
		log.Warn("mirror dropped a copy; its requests are forwarded", "state", state, "cause", err)
	case !errors.Is(err, follow.ErrNoApiserver):
		log.Warn("mirror cannot open a copy; its requests are forwarded", "state", state, "cause", err, "memoryShare", e.set.config.Memory)
	}
}

func (e *Entry) open(ctx context.Context) (*follow.Copy, error) {
	if e.set.reserved.Load()+e.set.config.StoredBytes(e.key.Resource.GroupResource()) > e.set.config.Memory {
		return nil, follow.ErrTooLarge
	}
	config := follow.Config{Resource: e.key.Resource, Encoding: e.key.Encoding, Since: e.since, Apiservers: e.set.config.Apiservers, Loading: e.set.loading, Reserve: e.reserve}
	c, err := follow.Open(ctx, config)
	if err != nil && config.Since != 0 && !errors.Is(err, follow.ErrTooLarge) { // a client named that revision
		config.Since = 0
		c, err = follow.Open(ctx, config)
	}
	return c, err
}
