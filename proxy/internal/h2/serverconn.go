package h2

import (
	"context"
	"crypto/tls"
	"net/http"
	"slices"
	"time"

	"golang.org/x/net/http2"
)

type serverConn struct {
	conn
	server  *server
	handler http.Handler
	ctx     context.Context
	tls     *tls.ConnectionState
	remote  string

	idle watchdog
	// running counts the responses that are not finished, even those of streams that were reset.
	// While they are too many, new ones wait.
	running int
	waiting []*response
}

func (c *serverConn) handle(frame http2.Frame) error {
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		return c.handleHeaders(f)
	case *http2.GoAwayFrame:
		c.goAway()
	case *http2.SettingsFrame:
		if !c.peer.known && !f.IsAck() && !c.lingering {
			_ = c.socket.SetReadDeadline(time.Time{}) // the preface is complete
		}
	}
	return c.handleCommon(frame)
}

func (c *serverConn) handleHeaders(f *http2.MetaHeadersFrame) error {
	id := f.StreamID
	switch s := c.streams[id]; {
	case s != nil:
		return receiveTrailer(s, f)
	case id%2 == 0, id <= c.lastID && !c.ignores(id):
		return errProtocol
	case c.ignores(id):
		c.lastID = max(c.lastID, id)
		return nil
	case f.HasPriority() && f.Priority.StreamDep == id:
		return streamError(id, http2.ErrCodeProtocol)
	case len(c.streams) >= c.server.MaxStreams:
		return streamError(id, http2.ErrCodeRefusedStream)
	case len(c.waiting) >= waitingPerStream*c.server.MaxStreams:
		return errFlood
	}
	r, err := c.newResponse(f)
	if err != nil {
		return err
	}
	if r.weight = weigh(f); !c.hold(r.weight) {
		r.release()
		return streamError(id, http2.ErrCodeRefusedStream)
	}
	r.open(id)
	c.processed = id
	c.idle.stop()
	c.waiting = append(c.waiting, r)
	c.startWaiting()
	return nil
}

// weigh estimates what a request keeps.
func weigh(f *http2.MetaHeadersFrame) int32 {
	const goroutineBytes, copiesOfFields = 8 << 10, 2
	bytes := int32(goroutineBytes)
	for _, field := range f.Fields {
		bytes += copiesOfFields * int32(field.Size())
	}
	return bytes
}

func (c *serverConn) hold(bytes int32) bool {
	return c.server.Hold == nil || c.server.Hold(c.socket, int(bytes))
}

// ignores reports whether a stream came after the GOAWAY, so that its client will send it again.
func (c *serverConn) ignores(id uint32) bool { return c.leaving && id > c.processed }

func (c *serverConn) startWaiting() {
	for _, r := range c.waiting {
		if r.err != nil && r.request != nil { // it only counts towards a flood now
			r.request, r.method = nil, ""
			c.hold(-r.weight)
		}
	}
	started := 0
	for ; started < len(c.waiting) && c.running < c.server.MaxStreams; started++ {
		if r := c.waiting[started]; r.err == nil {
			c.running++
			r.resume()
		}
	}
	c.waiting = slices.Delete(c.waiting, 0, started)
}

// receiveTrailer ends a body. No apiserver reads a request's trailer, so it is not kept.
func receiveTrailer(s *stream, f *http2.MetaHeadersFrame) error {
	switch {
	case s.receivedEnd:
		return streamError(s.id, http2.ErrCodeStreamClosed)
	case !f.StreamEnded(), f.Truncated, len(f.PseudoFields()) > 0:
		return streamError(s.id, http2.ErrCodeProtocol)
	}
	return s.receiveEnd()
}

func (c *serverConn) reject(wrong http2.StreamError) error {
	id := wrong.StreamID
	if id%2 == 0 {
		return errProtocol
	}
	c.lastID = max(c.lastID, id)
	if s := c.streams[id]; s != nil {
		s.reset(wrong.Code, wrong)
	} else if !c.ignores(id) {
		c.control(func(f *http2.Framer) error { return f.WriteRSTStream(id, wrong.Code) })
	}
	return nil
}

func (c *serverConn) closed(s *stream) {
	s.drop()
	if len(c.streams) == 0 {
		c.idle.start()
	}
}

// goAway lets the open streams finish.
func (c *serverConn) goAway() {
	if !c.leaving {
		c.leaving = true
		c.control(func(f *http2.Framer) error { return f.WriteGoAway(c.processed, http2.ErrCodeNo, nil) })
	}
}

// dismiss is goAway for those without the mutex.
func (c *serverConn) dismiss() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.goAway()
}
