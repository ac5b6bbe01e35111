package load

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

var errNoReason = errors.New("its watch ended without an error")

// A Follower is client-go's own informer, with its defaults, for the ConfigMaps
// of one namespace. It records what its handler was told, and why it relisted.
type Follower struct {
	Namespace string
	informer  cache.SharedInformer

	mu      sync.Mutex
	added   sets.Set[string]
	loaded  bool  // and has not begun to load again
	ending  error // of the latest watch
	relists Relists
}

// Relists count an informer's loads after its first.
type Relists struct {
	// AfterGone followed a 410, which only an apiserver answers.
	AfterGone int
	// Needless holds what ended the watch before each of the others.
	Needless []error
}

// Follow returns a follower that is yet to be run.
func (c *Client) Follow(namespace string) (*Follower, error) {
	f := &Follower{Namespace: namespace, added: sets.New[string]()}
	configMaps := c.api.CoreV1().ConfigMaps(namespace)
	f.informer = cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			f.loading()
			list, err := configMaps.List(ctx, options)
			if err == nil && list.Continue == "" {
				f.finishedLoading()
			}
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil {
				f.loading()
			}
			events, err := configMaps.Watch(ctx, options)
			if f.endedWith(err); err != nil {
				return nil, err
			}
			return watch.Filter(events, f.observer()), nil
		},
	}, &corev1.ConfigMap{}, 0)
	_, err := f.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.added.Insert(object.(*corev1.ConfigMap).Name)
	}})
	return f, err
}

// Run follows the namespace until ctx ends.
func (f *Follower) Run(ctx context.Context) { f.informer.RunWithContext(ctx) }

// HasSynced reports whether its first load is done.
func (f *Follower) HasSynced() bool { return f.informer.HasSynced() }

// Missed counts the names whose creation it has not been told of.
func (f *Follower) Missed(names []string) (missed int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range names {
		if !f.added.Has(name) {
			missed++
		}
	}
	return missed
}

// Relists returns those so far.
func (f *Follower) Relists() Relists {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.relists
}

// observer notes only a watch's first error, since stopping it may cause another.
func (f *Follower) observer() watch.FilterFunc {
	var ending sync.Once
	return func(event watch.Event) (_ watch.Event, keep bool) {
		switch event.Type {
		case watch.Error:
			ending.Do(func() { f.endedWith(apierrors.FromObject(event.Object)) })
		case watch.Bookmark:
			if event.Object.(*corev1.ConfigMap).Annotations[metav1.InitialEventsAnnotationKey] == "true" {
				f.finishedLoading()
			}
		}
		return event, true
	}
}

func (f *Follower) endedWith(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ending = err
}

func (f *Follower) finishedLoading() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.loaded, f.ending = true, nil
}

// loading counts one relist however many attempts it takes.
func (f *Follower) loading() {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case !f.loaded:
	case apierrors.IsResourceExpired(f.ending) || apierrors.IsGone(f.ending):
		f.relists.AfterGone++
	case f.ending == nil:
		f.relists.Needless = append(f.relists.Needless, errNoReason)
	default:
		f.relists.Needless = append(f.relists.Needless, f.ending)
	}
	f.loaded = false
}
