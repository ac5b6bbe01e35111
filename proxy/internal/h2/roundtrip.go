package h2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
	"golang.org/x/sync/semaphore"
)

// shortBody is the size up to which a body travels together with its header.
const shortBody = 16 << 10

var (
	errBadTarget  = errors.New("the request's method, host or path cannot be sent")
	errLongHeader = errors.New("the request's headers are larger than the server allows")
	errOddBody    = errors.New("the request's body is not in memory, or not of its ContentLength")
)

// addRequest refuses what could reach the server as another request than it is.
func (d *draft) addRequest(r *http.Request) error {
	host, path := cmp.Or(r.Host, r.URL.Host), r.URL.RequestURI()
	if !httpguts.ValidHeaderFieldName(r.Method) || !httpguts.ValidHostHeader(host) || !validPath(path) || !httpguts.ValidHeaderFieldValue(path) {
		return errBadTarget
	}
	d.add(":authority", host)
	d.add(":method", r.Method)
	if r.Method != http.MethodConnect {
		d.add(":path", path)
		d.add(":scheme", "https")
	}
	for name, values := range r.Header {
		// As in net/http, an empty User-Agent asks for none.
		if isConnectionSpecific(name) || isOneOf(name, "Host", "Content-Length") || name == "User-Agent" && slices.Equal(values, []string{""}) {
			continue
		}
		if !d.addAll(name, values) {
			return fmt.Errorf("the header %q cannot be sent", name) // its value may be a secret
		}
	}
	if r.ContentLength > 0 || r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch {
		d.add("content-length", strconv.FormatInt(r.ContentLength, 10))
	}
	return d.addShortBody(r)
}

func (d *draft) addShortBody(r *http.Request) error {
	switch {
	case r.ContentLength == 0:
		return nil
	case r.ContentLength < 0, r.GetBody == nil:
		return errOddBody
	case r.ContentLength > shortBody:
		return nil
	}
	body, err := r.GetBody()
	if err != nil {
		return err
	}
	defer body.Close()
	d.data = slices.Grow(d.data, int(r.ContentLength))[:r.ContentLength]
	if _, err := io.ReadFull(body, d.data); err != nil {
		return errOddBody
	}
	return nil
}

// roundTrip uses up a reservation. It takes the mutex itself.
func (c *ClientConn) roundTrip(r *http.Request, d *draft, windows *semaphore.Weighted) (*http.Response, error) {
	s, ctx := new(stream), r.Context()
	if s.init(&c.conn); r.Method == http.MethodHead {
		s.expected = 0
	}
	stop := context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		s.reset(http2.ErrCodeCancel, ctx.Err())
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	s.release = func() { stop() }
	if err := c.begin(s, r, d); err != nil {
		s.close(err)
		stop()
		return nil, cmp.Or(ctx.Err(), err)
	}
	for !s.answered() && s.err == nil {
		s.changed.Wait()
	}
	if s.response == nil {
		return nil, s.err
	}
	if s.response.Request = r; windows != nil && !s.receivedEnd {
		s.growth = &growth{budget: windows}
	}
	return s.response, nil
}

func (c *ClientConn) begin(s *stream, r *http.Request, d *draft) error {
	switch err := s.awaitTurn(false); {
	case err != nil, c.leaving:
		return ErrUnprocessed
	case d.listSize > int(c.peer.headerBytes): // the server might end the connection, which others share
		return errLongHeader
	}
	if s.open((c.lastID + 1) | 1); s.id == math.MaxInt32 {
		c.leaving = true
	}
	// A server may answer before it has read the body, so nothing here waits for it to.
	whole := int64(len(d.data)) == r.ContentLength
	if rest := s.queue(d.block, d.data, whole); !whole || len(rest) > 0 {
		go s.upload(r, int64(len(d.data)-len(rest)))
	}
	c.flush()
	return nil
}

// answered reports whether a response is worth waking for. A short one is so only once it is whole.
func (s *stream) answered() bool {
	return s.response != nil && (s.receivedEnd || s.response.ContentLength < 0 || s.response.ContentLength > shortBody)
}

// upload sends what remains of a body. It takes the mutex itself.
func (s *stream) upload(r *http.Request, sent int64) {
	body, err := r.GetBody()
	if err == nil {
		defer body.Close()
		_, err = io.CopyN(io.Discard, body, sent)
	}
	if err == nil {
		_, err = io.CopyN((*uploader)(s), body, r.ContentLength-sent)
	}
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if err != nil || s.send(nil, nil, true) != nil {
		s.reset(http2.ErrCodeCancel, errOddBody) // unless it is closed, which is the usual cause
	}
}

type uploader stream

func (u *uploader) Write(p []byte) (int, error) {
	u.conn.mu.Lock()
	defer u.conn.mu.Unlock()
	return len(p), (*stream)(u).send(nil, p, false)
}

// A Body is that of a Transport's response. A Read waits for data even if it has no room for any.
type Body stream

func (b *Body) Read(p []byte) (int, error) {
	b.conn.mu.Lock()
	defer b.conn.mu.Unlock()
	n, err := (*stream)(b).read(p)
	if b.growth != nil && n > 0 && b.err == nil && !b.receivedEnd {
		b.conn.refund(b.id, &b.inflow, b.growth.grow(n, b.conn.side.(*ClientConn).latency))
	}
	if errors.Is(err, io.EOF) {
		b.response.Trailer = b.trailer
	}
	return n, err
}

// Close resets the stream, unless all of it has come.
func (b *Body) Close() error {
	b.conn.mu.Lock()
	defer b.conn.mu.Unlock()
	(*stream)(b).reset(http2.ErrCodeCancel, errClosed)
	(*stream)(b).drop()
	b.growth.end()
	return nil
}

// StopWaiting has every Read, also one that is under way, return nothing if there is nothing.
func (b *Body) StopWaiting() {
	b.conn.mu.Lock()
	defer b.conn.mu.Unlock()
	b.hurried = true
	b.changed.Broadcast()
}

// Ready reports whether a Read has something to return. If not, wake is called once it has, and
// must not wait.
func (b *Body) Ready(wake func()) bool {
	b.conn.mu.Lock()
	defer b.conn.mu.Unlock()
	if (*stream)(b).readable() {
		return true
	}
	b.wake = wake
	return false
}
