package copies

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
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

// reloadPause spaces the LISTs of a copy that keeps losing its place.
const reloadPause = time.Second

var errIdle, errObserving = errors.New("its clients have gone"), errors.New("seawall only observes")

// endingOf returns the state in which an error leaves a copy, and for how long.
func endingOf(err error) (State, time.Duration) {
	switch {
	case errors.Is(err, errIdle), errors.Is(err, errObserving):
		return Idle, 0
	case errors.Is(err, follow.ErrDiverged):
		return Dropped, 0 // it is loaded anew
	case errors.Is(err, follow.ErrRedefined):
		return Dropped, 5 * time.Second // until every apiserver has taken the change up
	case errors.Is(err, errGaveWay):
		return TooLarge, 2 * time.Minute // the shortage may be over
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

// An Entry is the place of one copy, from its first load until it is given up.
type Entry struct {
	key     Key
	set     *Set
	demand  *demand
	created time.Time
	// since is the revision that its first load should start from, or zero.
	since int64
	stand atomic.Pointer[standing]

	watches, holders atomic.Int64
	served, reserved atomic.Int64

	// The set's mutex guards these two. stop is nil until it has been started.
	stop    context.CancelCauseFunc
	evicted bool
}

type standing struct {
	state State
	began time.Time
	// over is closed when another standing follows.
	over chan struct{}
	// copy is nil unless it is open.
	copy *follow.Copy
	// These are for one that has ended. needed is the least memory that it would take.
	problem error
	retryAt time.Time
	needed  int64
}

func (e *Entry) become(next standing) {
	next.began, next.over = time.Now(), make(chan struct{})
	if last := e.stand.Swap(&next); last != nil {
		close(last.over)
	}
}

// State returns where it stands at present.
func (e *Entry) State() State { return e.stand.Load().state }

// Live reports whether it is open or opening.
func (e *Entry) Live() bool { return e.stand.Load().retryAt.IsZero() }

// Copy returns nil unless it is open.
func (e *Entry) Copy() *follow.Copy { return e.stand.Load().copy }

// Await returns a copy other than ended as soon as one is open, or nil if that fails or ctx ends.
func (e *Entry) Await(ctx context.Context, ended *follow.Copy) *follow.Copy {
	for {
		s := e.stand.Load()
		if s.copy != nil && s.copy != ended || !s.retryAt.IsZero() {
			return s.copy
		}
		select {
		case <-s.over:
		case <-ctx.Done():
			return nil
		}
	}
}

// Served counts an answer.
func (e *Entry) Served() { e.served.Add(1) }

// Count adds to the copy's demand. An open watch should call it at least each minute.
func (e *Entry) Count(use Use) { e.demand.add(use, e.set.fleetSize()) }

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
	return e.Live() && time.Since(e.created) > idleAfter && e.holders.Load() == 0 && !e.demand.hasClients((e.set.fleetSize()+1)/2, idleAfter)
}

// run keeps the entry opening between a copy that has lost its place and the next, so that the
// relists of its clients find it.
func (e *Entry) run(ctx context.Context) {
	log := e.set.config.Log.With("resource", e.key.Resource.GroupResource().String(), "version", e.key.Resource.Version, "encoding", e.key.Encoding.String())
	loads := rate.NewLimiter(rate.Every(reloadPause), 1)
	for {
		c, err := e.open(ctx, loads)
		if err == nil {
			e.become(standing{state: Open, copy: c})
			bytes, _ := c.Store.Memory()
			log.Info("mirror opened a copy", "objects", c.Store.Latest().Len(), "bytes", bytes)
			err = c.Run(ctx)
		}
		err = cmp.Or(context.Cause(ctx), err)
		state, pause := endingOf(err)
		needed := e.reserved.Load()
		e.reserve(0)
		reloads := errors.Is(err, follow.ErrDiverged)
		if reloads {
			e.become(standing{state: Opening})
		} else {
			e.become(standing{state: state, problem: err, retryAt: time.Now().Add(pause), needed: needed})
		}
		if errors.Is(context.Cause(ctx), context.Canceled) {
			return // seawall is stopping
		}
		e.set.endings.WithLabelValues(string(state)).Inc()
		switch {
		case reloads:
			log.Warn("mirror dropped a copy, and loads it anew", "state", state, "cause", err)
			continue
		case state == Idle:
			log.Info("mirror closed a copy", "cause", err)
		case c != nil:
			log.Warn("mirror dropped a copy; its requests are forwarded", "state", state, "cause", err)
		case !errors.Is(err, follow.ErrNoApiserver):
			log.Warn("mirror cannot open a copy; its requests are forwarded", "state", state, "cause", err, "memoryShare", e.set.config.Memory)
		}
		return
	}
}

func (e *Entry) open(ctx context.Context, loads *rate.Limiter) (*follow.Copy, error) {
	if err := loads.Wait(ctx); err != nil {
		return nil, err
	}
	if !e.reserve(e.set.config.StoredBytes(e.key.Resource.GroupResource())) { // which spares a LIST
		return nil, follow.ErrTooLarge
	}
	config := follow.Config{Resource: e.key.Resource, Encoding: e.key.Encoding, Since: e.since, Apiservers: e.set.config.Apiservers, Loading: e.set.loading, Reserve: e.reserve}
	e.since = 0
	c, err := follow.Open(ctx, config)
	if err != nil && config.Since != 0 && !errors.Is(err, follow.ErrTooLarge) { // a client named that revision
		config.Since = 0
		c, err = follow.Open(ctx, config)
	}
	return c, err
}
