package load

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
)

// shortestWatchSeconds is an informer's, which picks up to twice as many.
const shortestWatchSeconds = 300

// watchBackoff spreads the first watches, and follows a refused or broken one.
const watchBackoff = time.Second

// Watchers are clients that each watch one collection, and count what they are sent.
type Watchers struct {
	Openings Recorder
	// Modifications is the sum over all of them.
	Modifications atomic.Int64

	cancel  context.CancelFunc
	running sync.WaitGroup
}

// StartWatchers has every client watch the collection at path, from after version.
func StartWatchers(ctx context.Context, clients Fleet, path, version string) *Watchers {
	w := new(Watchers)
	ctx, w.cancel = context.WithCancel(ctx)
	w.running.Go(func() {
		Schedule{Clients: len(clients), Every: watchBackoff, For: watchBackoff}.Run(ctx, func(turn Turn) {
			w.keepWatching(ctx, clients[turn.Client], path, version)
		})
	})
	return w
}

// Stop returns once all watches have ended.
func (w *Watchers) Stop() {
	w.cancel()
	w.running.Wait()
}

// keepWatching resumes at once after a clean end, as an informer does.
func (w *Watchers) keepWatching(ctx context.Context, client *Client, path, version string) {
	for ctx.Err() == nil {
		var events io.ReadCloser
		// The watch must outlive the measurement of its opening, and so its context.
		if !w.Openings.Measure(ctx, time.Now(), func(context.Context) (err error) {
			events, err = client.openWatch(ctx, path, version)
			return err
		}) {
			sleepUntil(ctx, time.Now().Add(watchBackoff))
			continue
		}
		from := version
		err := ReadEvents(events, func(event Event) {
			if version = event.Version; event.Modified {
				w.Modifications.Add(1)
			}
		})
		events.Close()
		if err != nil || version == from {
			sleepUntil(ctx, time.Now().Add(watchBackoff))
		}
	}
}

// openWatch asks as an informer does for the events of a collection after version,
// and returns them as protobuf.
func (c *Client) openWatch(ctx context.Context, path, version string) (io.ReadCloser, error) {
	query := fmt.Sprintf("?watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=%s", shortestWatchSeconds+rand.IntN(shortestWatchSeconds), version)
	resp, err := c.send(ctx, http.MethodGet, path+query, http.Header{"Accept": {runtime.ContentTypeProtobuf}}, nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}
