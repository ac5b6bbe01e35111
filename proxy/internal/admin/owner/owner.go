// Package owner finds the DaemonSet, Deployment or Job behind a storm or a blocked client, and tells
// its team by an Event.
//
// It is on no request's way. Its few calls are paced, and wait in the window at the lowest level.
// It writes only while the apiserver is calm.
package owner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/queue/window"
	"seawall.dev/seawall/proxy/internal/stage/blocks"
	"seawall.dev/seawall/proxy/internal/stage/storm"
	"seawall.dev/seawall/proxy/internal/stage/usage"
)

const (
	lookInterval = 2 * time.Second
	// What was found, and an Event, stand for refreshInterval. A failure stands for retryInterval.
	refreshInterval, retryInterval = 10 * time.Minute, 5 * time.Second
	callsPerSecond, callTimeout    = 5, 10 * time.Second
	// mostStorms bounds those that are followed.
	mostStorms = 50
)

// Config has what a Finder reads.
type Config struct {
	Client kubernetes.Interface
	Window *window.Window
	// Calm reports whether the apiserver keeps up.
	Calm   func() bool
	Storms func() []storm.Storm
	Usage  *usage.Table
	Blocks *blocks.Enforcer
	Log    *slog.Logger
}

// A subject is a storm, or with no shape a blocked workload.
type subject struct {
	workload string
	shape    exchange.Shape
}

// Owners has those of the storms in progress. The zero value is ready for concurrent use.
type Owners struct{ found sync.Map }

// Of returns nil unless it is known.
func (o *Owners) Of(s storm.Storm) *storm.Owner {
	found, _ := o.found.Load(subject{s.Workload, s.Shape})
	owner, _ := found.(*storm.Owner)
	return owner
}

// A Finder keeps Owners. Only Run's goroutine uses it.
type Finder struct {
	config  Config
	owners  *Owners
	pace    *rate.Limiter
	logRate rate.Sometimes
	// due has when each subject is next looked at.
	due map[subject]time.Time
}

// New returns a finder that needs Run.
func New(config Config, owners *Owners) *Finder {
	return &Finder{config: config, owners: owners, due: map[subject]time.Time{}, pace: rate.NewLimiter(callsPerSecond, samples), logRate: rate.Sometimes{Interval: refreshInterval}}
}

// Run follows storms and blocks until ctx ends.
func (f *Finder) Run(ctx context.Context) { wait.UntilWithContext(ctx, f.look, lookInterval) }

// look takes one blocked workload at most, so that many never keep a new storm waiting.
func (f *Finder) look(ctx context.Context) {
	storms := f.config.Storms()
	storms = storms[:min(len(storms), mostStorms)]
	maps.DeleteFunc(f.due, func(s subject, due time.Time) bool {
		over := s.shape != exchange.Shape{} && !slices.ContainsFunc(storms, func(other storm.Storm) bool { return s == subject{other.Workload, other.Shape} })
		if over {
			f.owners.found.Delete(s)
		}
		return over || s.shape == exchange.Shape{} && time.Now().After(due)
	})
	for i, s := range storms {
		if s := (subject{s.Workload, s.Shape}); time.Now().After(f.due[s]) {
			f.settle(s, f.tellOfStorm(ctx, storms, i))
		}
	}
	if b := f.nextBlocked(); b != nil {
		f.settle(subject{workload: b.workload}, f.tellOfBlock(ctx, b))
	}
}

// settle says when a subject is next looked at.
func (f *Finder) settle(s subject, err error) {
	pause := retryInterval
	switch {
	case err == nil:
		pause = refreshInterval
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
		pause = time.Minute
		f.logRate.Do(func() {
			f.config.Log.Warn("cannot name or tell the owner of a workload; see deploy/rbac-owners.yaml", "workload", s.workload, "error", err)
		})
	case errors.Is(err, errNoPod):
		pause = time.Minute
	}
	f.due[s] = time.Now().Add(pause)
}

func (f *Finder) tellOfStorm(ctx context.Context, storms []storm.Storm, i int) error {
	s := storms[i]
	var costliest usage.Row
	for _, row := range f.config.Usage.Rows() {
		if row.Cost >= costliest.Cost && !s.OfReviews() && storm.Covering(storms, row.Workload, row.Shape, row.Storming) == i {
			costliest = row
		}
	}
	storming, others := f.config.Usage.Compare(costliest.Workload, costliest.Shape, samples)
	if storming == nil {
		return errors.New("no client has asked since it was named")
	}
	groups, err := f.ownersOf(ctx, storming)
	if err != nil {
		return err
	}
	otherGroups, _ := f.ownersOf(ctx, others) // they only add to what is known
	owner := describe(groups, otherGroups)
	f.owners.found.Store(subject{s.Workload, s.Shape}, owner)
	// The remedy comes before the images, since a long message is cut.
	return f.tell(ctx, groups[0].controller, stormReason, fmt.Sprintf("Its pods keep repeating a costly request to the Kubernetes API: %s. %s %s",
		costliest.Shape, costliest.Shape.Remedy(true), owner.ImagesInWords()))
}

// A blockedWorkload has a few of its callers, and what they are told.
type blockedWorkload struct {
	workload, message string
	callers           []*exchange.Caller
}

// nextBlocked returns nil unless one is due.
func (f *Finder) nextBlocked() (b *blockedWorkload) {
	if !f.config.Blocks.Any() {
		return nil
	}
	counted := map[exchange.Client]bool{}
	for _, seen := range f.config.Usage.ClientUses() {
		workload := seen.Client.Workload
		_, waits := f.due[subject{workload: workload}]
		if _, isPod := podOf(seen.Caller); !isPod || waits || counted[seen.Client] || len(counted) == samples || b != nil && b.workload != workload {
			continue
		}
		if refusal := f.config.Blocks.Of(seen.Sender); refusal != nil {
			b = cmp.Or(b, &blockedWorkload{workload: workload, message: refusal.Message})
			b.callers, counted[seen.Client] = append(b.callers, seen.Caller), true
		}
	}
	return b
}

func (f *Finder) tellOfBlock(ctx context.Context, b *blockedWorkload) error {
	groups, err := f.ownersOf(ctx, b.callers)
	for _, g := range groups {
		err = errors.Join(err, f.tell(ctx, g.controller, blockReason, "Requests to the Kubernetes API are refused. "+b.message))
	}
	return err
}

// call takes its turn, and gives up if the window has no room in time.
func call[T any](ctx context.Context, f *Finder, send func(context.Context) (T, error)) (none T, _ error) {
	if err := f.pace.Wait(ctx); err != nil {
		return none, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	seat, err := f.config.Window.Acquire(ctx, fairqueue.Claim{Level: int(exchange.Lowest), Workload: "owners", Need: f.config.Window.Need(exchange.LightCost, false)})
	if err != nil {
		return none, err
	}
	defer seat.Release()
	return send(ctx)
}
