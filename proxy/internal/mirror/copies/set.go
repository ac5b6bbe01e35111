// Package copies opens and closes the mirror's copies, within its memory.
package copies

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"seawall.dev/seawall/cache"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/mirror/follow"
	"seawall.dev/seawall/proxy/internal/mirror/wire"
)

const (
	// mostEnded bounds the copies that are remembered. Memory bounds those that are open.
	mostEnded, mostListed = 128, 32
	idleAfter             = 2 * time.Minute
	tendInterval          = time.Second
	// rememberFor is how long a copy that has ended is still shown.
	rememberFor = 10 * time.Minute
)

// A Key names a copy.
type Key struct {
	Resource schema.GroupVersionResource
	Encoding wire.Encoding
}

// Config sets up a Set.
type Config struct {
	Choice Choice
	// Memory bounds all copies together.
	Memory int64
	// MemoryShort reports whether seawall refuses requests for lack of memory.
	MemoryShort func() bool
	// Observing, if not nil, reports whether each copy is to close once its watches have ended.
	Observing  func() bool
	Apiservers func() []follow.Apiserver
	// Discovered returns the cluster's resources, preferred versions first, or nil.
	Discovered func() []*metav1.APIResourceList
	// StoredBytes returns a resource's size in etcd, or zero if that is unknown.
	StoredBytes func(schema.GroupResource) int64
	// Now, if not nil, is the clock of demand, as in a replay.
	Now exchange.Clock
	Log *slog.Logger
}

// A Set is all the copies.
type Set struct {
	config     Config
	thresholds atomic.Pointer[thresholds]
	demands    *cache.Cache[Key, *demand]
	reserved   atomic.Int64
	loading    chan struct{}
	wake       chan struct{}
	endings    *prometheus.CounterVec

	mu      sync.RWMutex
	entries map[Key]*Entry
	// openings has the copies for which loads would leave the apiserver's queue.
	openings map[Key]*opening
	// calm is when memory was last not short, or a copy last gave way for it.
	calm time.Time
	// missing has the listed resources that discovery does not know.
	missing []schema.GroupResource
}

// New returns a set that opens nothing until Run.
func New(config Config, registry prometheus.Registerer) *Set {
	if config.Now == nil {
		config.Now = time.Now
	}
	s := &Set{
		config: config, entries: map[Key]*Entry{}, openings: map[Key]*opening{}, calm: time.Now(), demands: cache.New[Key, *demand](mostDemands),
		loading: make(chan struct{}, 1), wake: make(chan struct{}, 1),
	}
	s.SetThresholds(1, 0)
	s.register(registry)
	return s
}

// Choice returns what is copied.
func (s *Set) Choice() Choice { return s.config.Choice }

// Find returns the copy that is opening or open, or that may not be tried again yet.
func (s *Set) Find(key Key) *Entry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.current(key)
}

func (s *Set) current(key Key) *Entry {
	if e := s.entries[key]; e != nil && !e.overFor(0) {
		return e
	}
	return nil
}

func (e *Entry) overFor(d time.Duration) bool {
	retryAt := e.stand.Load().retryAt
	return !retryAt.IsZero() && time.Since(retryAt) >= d
}

// Open is Find, but starts a copy if there is none.
func (s *Set) Open(key Key) *Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.current(key); e != nil || Barred(key.Resource.GroupResource()) {
		return e
	}
	e := &Entry{key: key, set: s, demand: s.demandOf(key), created: time.Now()}
	e.since = e.demand.takeSince()
	e.become(standing{state: Opening})
	s.entries[key] = e
	if o := s.openings[key]; o != nil {
		close(o.began)
		delete(s.openings, key)
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return e
}

type opening struct {
	began   chan struct{}
	waiting int
}

// NextOpening returns a channel that is closed when a copy next begins to open. Call done when it is of
// no more interest.
func (s *Set) NextOpening(key Key) (began <-chan struct{}, done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.openings[key]
	if o == nil {
		o = &opening{began: make(chan struct{})}
		s.openings[key] = o
	}
	o.waiting++
	return o.began, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if o.waiting--; o.waiting == 0 && s.openings[key] == o {
			delete(s.openings, key)
		}
	}
}

// Run keeps the copies until ctx ends.
func (s *Set) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for ctx.Err() == nil {
		observing := s.config.Observing != nil && s.config.Observing()
		var kept []Key
		if !observing {
			kept = s.listedKeys()
		}
		for _, key := range kept {
			s.Open(key)
		}
		s.mu.Lock()
		for key, e := range s.entries {
			switch {
			case e.stop == nil:
				var life context.Context
				life, e.stop = context.WithCancelCause(ctx)
				running.Go(func() {
					defer e.stop(nil)
					e.run(life)
				})
			case e.overFor(rememberFor), s.nowFits(e):
				delete(s.entries, key)
			case observing && e.watches.Load() == 0:
				e.stop(errObserving)
			case e.idle() && !slices.Contains(kept, key):
				e.stop(errIdle)
			}
		}
		s.shrink()
		s.forgetEnded()
		s.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-s.wake:
		case <-time.After(tendInterval):
		}
	}
}

// forgetEnded keeps the ended copies that may be tried again last.
func (s *Set) forgetEnded() {
	ended := slices.DeleteFunc(slices.Collect(maps.Values(s.entries)), (*Entry).Live)
	slices.SortFunc(ended, func(a, b *Entry) int { return b.stand.Load().retryAt.Compare(a.stand.Load().retryAt) })
	for _, e := range ended[min(len(ended), mostEnded):] {
		delete(s.entries, e.key)
	}
}

// listedKeys has the preferred version of each listed resource, in every encoding.
func (s *Set) listedKeys() (keys []Key) {
	discovered := s.config.Discovered()
	var missing []schema.GroupResource
	for _, resource := range s.config.Choice.Listed {
		version, found := PreferredVersion(discovered, resource)
		if !found {
			missing = append(missing, resource)
			continue
		}
		if keys = append(keys, Key{version, wire.JSON}); follow.BuiltIn(version.GroupVersion()) {
			keys = append(keys, Key{version, wire.Protobuf})
		}
	}
	if discovered == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(missing) > 0 && !slices.Equal(missing, s.missing) {
		s.config.Log.Warn("--mirror lists resources that the cluster does not serve; name them as kubectl api-resources -o name does", "resources", names(missing))
	}
	s.missing = missing
	return keys
}

func names(resources []schema.GroupResource) (all []string) {
	for _, resource := range resources {
		all = append(all, resource.String())
	}
	return all
}

// PreferredVersion finds a resource in what discovery has returned.
func PreferredVersion(discovered []*metav1.APIResourceList, resource schema.GroupResource) (_ schema.GroupVersionResource, found bool) {
	for _, list := range discovered {
		api, _ := schema.ParseGroupVersion(list.GroupVersion) // a bad one matches nothing
		if api.Group == resource.Group && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource }) {
			return api.WithResource(resource.Resource), true
		}
	}
	return schema.GroupVersionResource{}, false
}
