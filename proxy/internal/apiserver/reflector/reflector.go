// Package reflector follows a kind of object on the apiserver, and keeps none.
package reflector

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// A Client lists and watches one resource, as client-go's clients do.
type Client[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// A Feed tells what happens to objects of type T. Any callback may be nil.
type Feed[T any] struct {
	// Name appears in the log when the watch fails.
	Name          string
	FieldSelector string

	// Loaded gets all the objects: at first, and after any gap in the watch.
	Loaded  func([]*T)
	Changed func(*T)
	Deleted func(*T)
}

// Follow runs the feed until ctx ends, retrying for as long as it takes.
func Follow[T any, List runtime.Object](ctx context.Context, client Client[List], feed Feed[T]) {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = feed.FieldSelector
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = feed.FieldSelector
			return client.Watch(ctx, options)
		},
	}
	options := cache.ReflectorOptions{Name: feed.Name, TypeDescription: feed.Name}
	cache.NewReflectorWithOptions(source, new(T), store[T]{feed}, options).RunWithContext(ctx)
}

// store is a cache.ReflectorStore that only passes events on.
type store[T any] struct{ feed Feed[T] }

func (s store[T]) Add(object any) error { return s.Update(object) }

func (s store[T]) Update(object any) error {
	if s.feed.Changed != nil {
		s.feed.Changed(object.(*T))
	}
	return nil
}

func (s store[T]) Delete(object any) error {
	if s.feed.Deleted != nil {
		s.feed.Deleted(object.(*T))
	}
	return nil
}

func (s store[T]) Resync() error { return nil }

func (s store[T]) Replace(objects []any, _ string) error {
	if s.feed.Loaded != nil {
		typed := make([]*T, len(objects))
		for i, object := range objects {
			typed[i] = object.(*T)
		}
		s.feed.Loaded(typed)
	}
	return nil
}
