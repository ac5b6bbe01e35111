package h2

import (
	"cmp"
	"errors"
	"io"
	"math"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

var errClosed = errors.New("the stream is closed")

// A stream may have one goroutine that sends and another that reads.
type stream struct {
	conn *conn
	// changed is signalled for whatever either may be waiting for.
	changed sync.Cond
	// err is nil until it is closed.
	err error
	// release stops what is tied to the stream once that is closed.
	release func()
	// id is zero until a request is sent.
	id uint32

	sendWindow                    int
	writeDeadline                 time.Time
	sentEnd, inLine, needsWindow  bool
	receivedEnd, dropped, hurried bool
	inflow                        inflow
	received                      chunks
	// expected is what remains of the Content-Length, or negative.
	expected     int64
	readDeadline time.Time
	// wake is called once, when there is something to read.
	wake func()

	// Only a client's stream has these.
	response *http.Response
	trailer  http.Header
	growth   *growth
}

func (s *stream) init(c *conn) {
	s.conn, s.changed.L, s.inflow, s.expected = c, &c.mu, newInflow(streamWindow), -1
}

func (s *stream) open(id uint32) {
	s.id, s.sendWindow = id, s.conn.peer.window
	s.conn.streams[id], s.conn.lastID = s, id
}

// close leaves what was received to be read.
func (s *stream) close(cause error) {
	if s.err != nil {
		return
	}
	s.err = cause
	delete(s.conn.streams, s.id)
	if s.release != nil {
		s.release()
	}
	s.signal()
	s.conn.side.closed(s)
	s.conn.endIfDone()
}

// reset also tells the peer.
func (s *stream) reset(code http2.ErrCode, cause error) {
	if s.err == nil && s.id != 0 {
		s.conn.control(func(f *http2.Framer) error { return f.WriteRSTStream(s.id, code) })
	}
	s.close(cause)
}

func (s *stream) signal() {
	s.changed.Broadcast()
	if wake := s.wake; wake != nil {
		s.wake = nil
		wake()
	}
}

// wait returns, with the mutex held again, when something has changed or the deadline has passed.
func (s *stream) wait(deadline time.Time) {
	if !deadline.IsZero() {
		defer time.AfterFunc(time.Until(deadline), func() {
			s.conn.mu.Lock()
			defer s.conn.mu.Unlock()
			s.changed.Broadcast()
		}).Stop()
	}
	s.changed.Wait()
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && time.Until(deadline) <= 0 }

// growWindow reports whether the window stays within what the protocol allows.
func (s *stream) growWindow(by int) bool {
	s.sendWindow += by
	if s.needsWindow && s.sendWindow > 0 {
		s.changed.Broadcast()
	}
	return s.sendWindow <= math.MaxInt32
}

// send passes on a block of fields, data, or both, and returns once the connection has taken them.
func (s *stream) send(block, data []byte, end bool) error {
	for {
		if err := s.awaitTurn(block == nil && len(data) > 0); err != nil {
			return err
		}
		data, block = s.queue(block, data, end), nil
		s.conn.flush()
		if len(data) == 0 {
			return nil
		}
	}
}

// awaitTurn returns once the stream may add to the batch.
func (s *stream) awaitTurn(needsWindow bool) error {
	c := s.conn
	s.needsWindow = needsWindow
	defer func() {
		c.line.leave(s)
		s.needsWindow = false
	}()
	for {
		if passed(s.writeDeadline) {
			s.reset(http2.ErrCodeInternal, os.ErrDeadlineExceeded)
		}
		if err := cmp.Or(s.err, c.err); err != nil {
			return err
		}
		switch {
		case needsWindow && s.sendWindow <= 0:
			c.line.leave(s)
		case !s.inLine:
			c.line.join(s)
		}
		if s.inLine && c.line[0] == s && c.room() > 0 && (!needsWindow || c.sendWindow > 0) {
			return nil
		}
		s.wait(s.writeDeadline)
	}
}

// queue adds to the batch, and returns the data that there was no room for.
func (s *stream) queue(block, data []byte, end bool) (rest []byte) {
	c := s.conn
	switch {
	case block != nil:
		c.queueFields(s.id, block, end && len(data) == 0)
	case len(data) == 0 && end:
		c.queue(func(f *http2.Framer) error { return f.WriteData(s.id, true, nil) })
	}
	for len(data) > 0 {
		n := min(len(data), s.sendWindow, c.sendWindow, c.peer.frameSize, c.room())
		if n <= 0 {
			return data
		}
		c.queue(func(f *http2.Framer) error { return f.WriteData(s.id, end && n == len(data), data[:n]) })
		data, s.sendWindow, c.sendWindow = data[n:], s.sendWindow-n, c.sendWindow-n
	}
	if s.sentEnd = end; end && s.receivedEnd {
		s.close(errClosed)
	}
	return nil
}

// receive takes nothing of a frame for which it returns an error.
func (s *stream) receive(f *http2.DataFrame) error {
	data := f.Data()
	switch size := int64(len(data)); {
	case s.receivedEnd:
		return streamError(s.id, http2.ErrCodeStreamClosed)
	case !s.inflow.take(int(f.Length)):
		return streamError(s.id, http2.ErrCodeFlowControl)
	case s.expected >= 0 && (size > s.expected || f.StreamEnded() && size < s.expected):
		return streamError(s.id, http2.ErrCodeProtocol)
	}
	s.expected -= int64(len(data))
	unkept := int(f.Length)
	if !s.dropped {
		s.received.write(data)
		unkept -= len(data)
	}
	s.consumed(unkept)
	if f.StreamEnded() {
		return s.receiveEnd()
	}
	if len(data) > 0 {
		s.signal()
	}
	return nil
}

func (s *stream) receiveEnd() error {
	if s.expected > 0 {
		return streamError(s.id, http2.ErrCodeProtocol)
	}
	s.receivedEnd = true
	if s.signal(); s.sentEnd {
		s.close(errClosed)
	}
	return nil
}

func (s *stream) consumed(bytes int) {
	if bytes == 0 {
		return
	}
	s.conn.refund(0, &s.conn.inflow, bytes)
	if s.err == nil && !s.receivedEnd {
		s.conn.refund(s.id, &s.inflow, bytes)
	}
}

// readable reports whether read has no need to wait.
func (s *stream) readable() bool {
	return !s.received.empty() || s.receivedEnd || s.err != nil || s.dropped
}

// read waits for data even if p has no room for it, unless the stream is hurried.
func (s *stream) read(p []byte) (int, error) {
	for !s.readable() && !s.hurried && !passed(s.readDeadline) {
		s.wait(s.readDeadline)
	}
	if s.dropped {
		return 0, cmp.Or(s.err, http.ErrBodyReadAfterClose)
	}
	n := s.received.read(p)
	s.consumed(n)
	switch {
	case !s.received.empty():
		return n, nil
	case s.receivedEnd:
		return n, io.EOF
	case n == 0 && s.err == nil && passed(s.readDeadline):
		return 0, os.ErrDeadlineExceeded
	}
	return n, s.err
}

// drop has nothing more be read.
func (s *stream) drop() {
	s.dropped = true
	s.conn.refund(0, &s.conn.inflow, s.received.discard())
	s.signal()
}
