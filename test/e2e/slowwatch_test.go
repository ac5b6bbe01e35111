package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// It takes real time, because what is under test is the kernel's socket buffers.
func TestSlowWatchers(t *testing.T) {
	t.Parallel()
	const objects = 300
	namespace := newNamespace(t, shared)
	for i := range objects {
		createConfigMap(t, shared, namespace, fmt.Sprint("c", i), strings.Repeat("x", 4<<10))
	}
	type watcher struct {
		protocol protocol
		// It pauses after each of its first events.
		pause  time.Duration
		pauses int
		cutOff bool
	}
	watchers := map[string]watcher{
		"steady over HTTP1":  {http1, time.Second, 35, false},
		"pausing over HTTP2": {http2, 35 * time.Second, 1, false},
	}
	if *long {
		watchers["steady to the end"] = watcher{http1, time.Second, objects, false}
		watchers["stopped over HTTP1"] = watcher{http1, 330 * time.Second, 1, true}
		watchers["stopped over HTTP2"] = watcher{http2, 330 * time.Second, 1, true}
	}
	verdicts := make(chan error, len(watchers))
	for name, w := range watchers {
		c := connectOver(t, w.protocol, sharedSeawall.Endpoint, shared.Admin)
		c.transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10} // Go's usual window would take it all
		in, err := c.open(t.Context(), get(configMapsPath(namespace)+"?watch=1&timeoutSeconds=600"))
		check(t, err)
		t.Cleanup(func() { in.Body.Close() })
		go func() {
			watch, read := openWatch{bufio.NewReader(in.Body)}, 0
			var err error
			for ; read < objects; read++ {
				if _, err = watch.next(); err != nil {
					break
				}
				if read < w.pauses {
					time.Sleep(w.pause)
				}
			}
			if cutOff := err != nil; cutOff != w.cutOff {
				verdicts <- fmt.Errorf("%s: it read %d of %d events; cut off: %v", name, read, objects, cutOff)
				return
			}
			verdicts <- nil
		}()
	}
	for range watchers {
		if err := <-verdicts; err != nil {
			t.Error(err)
		}
	}
}
