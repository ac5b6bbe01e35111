package h2

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// A request that a server turned away unseen is sent up to maxSendings times, each a step later.
const maxSendings, resendStep = 12, 10 * time.Millisecond

// ErrUnprocessed proves that no server acted on a request.
var ErrUnprocessed = errors.New("the server turned the request away unseen")

// A Transport sends requests to one server, on as few connections as hold them. A request's body
// must be in memory, and have GetBody. Interim responses are dropped.
type Transport struct {
	// Dial must return in good time. All who wait for a connection share one call.
	Dial func() (*ClientConn, error)
	// Windows has the bytes by which the windows of responses may grow. With nil, none does.
	Windows *semaphore.Weighted

	mu      sync.Mutex
	conns   []*ClientConn
	dialing *dial
}

type dial struct {
	done chan struct{}
	conn *ClientConn
	err  error
}

// RoundTrip returns a response whose Body is a *Body.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		r.Body.Close() // each sending gets its own
	}
	d := newDraft()
	defer d.free()
	if err := d.addRequest(r); err != nil {
		return nil, err
	}
	for sendings := 1; ; sendings++ {
		var response *http.Response
		c, err := t.reserve(r.Context())
		if err == nil {
			response, err = c.roundTrip(r, d, t.Windows)
		}
		if !errors.Is(err, ErrUnprocessed) || sendings == maxSendings {
			return response, err
		}
		time.Sleep(time.Duration(sendings-1) * resendStep)
	}
}

// reserve returns a connection on which one stream is the caller's.
func (t *Transport) reserve(ctx context.Context) (*ClientConn, error) {
	for ctx.Err() == nil {
		c, d := t.reserveOrDial()
		if c != nil {
			return c, nil
		}
		select {
		case <-ctx.Done():
		case <-d.done:
			if d.err != nil {
				return nil, d.err
			}
			switch reserved, usable := d.conn.reserve(); {
			case reserved:
				return d.conn, nil
			case !usable: // or a server that ends every connection would be dialled for ever
				return nil, ErrUnprocessed
			}
		}
	}
	return nil, ctx.Err()
}

func (t *Transport) reserveOrDial() (*ClientConn, *dial) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := len(t.conns) - 1; i >= 0; i-- { // the newest is likeliest to have room
		switch reserved, usable := t.conns[i].reserve(); {
		case reserved:
			return t.conns[i], nil
		case !usable:
			t.conns = slices.Delete(t.conns, i, i+1)
		}
	}
	if t.dialing == nil {
		t.dialing = &dial{done: make(chan struct{})}
		go t.dial(t.dialing)
	}
	return nil, t.dialing
}

func (t *Transport) dial(d *dial) {
	defer close(d.done)
	d.conn, d.err = t.Dial()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.dialing = nil; d.err == nil {
		t.conns = append(t.conns, d.conn)
	}
}

// CloseIdleConnections leaves the busy ones.
func (t *Transport) CloseIdleConnections() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.conns = slices.DeleteFunc(t.conns, (*ClientConn).closeIfIdle)
}
