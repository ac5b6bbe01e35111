package load

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/client-go/rest"

	"seawall.dev/seawall/test/controlplane"
)

// A SlowWatch replays a collection over HTTP/1.1 into a slow handler. What it has
// not yet handled stays in the socket, and then with the server.
type SlowWatch struct {
	Path   string
	Events int
	Every  time.Duration
}

// Run fails unless every event arrives whole.
func (w SlowWatch) Run(ctx context.Context, to controlplane.Endpoint, id controlplane.Identity) error {
	config := to.Config(id)
	config.NextProtos, config.DisableCompression = []string{"http/1.1"}, true
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	resp, err := (&Client{url: to.URL, http: client}).send(ctx, http.MethodGet, w.Path+"?watch=true", http.Header{}, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	events := bufio.NewReader(resp.Body)
	for read := range w.Events {
		event, err := events.ReadBytes('\n')
		switch {
		case err != nil:
			return fmt.Errorf("the watch ended after %d events and %d bytes of the next: %w", read, len(event), err)
		case !bytes.HasPrefix(event, []byte(`{"type":"ADDED"`)):
			return fmt.Errorf("after %d events came %.200s", read, event)
		case !sleepUntil(ctx, time.Now().Add(w.Every)):
			return ctx.Err()
		}
	}
	return nil
}
