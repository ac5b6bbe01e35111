package h2

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"golang.org/x/net/http2"
)

const (
	// clientWindow is large, or a few stalled readers would stall their neighbours.
	clientWindow      = 1 << 30
	clientFrameSize   = 64 << 10
	clientHeaderBytes = 10 << 20
	// A server that has been silent for pingAfter has answerWithin to show that it is there.
	pingAfter, answerWithin = 10 * time.Second, 15 * time.Second
	clientWriteTimeout      = time.Minute
)

var (
	errSilent    = errors.New("the server did not answer a ping")
	errNoStreams = errors.New("the server allows no streams")
)

// A ClientConn is one connection of a Transport.
type ClientConn struct {
	conn
	// settled is closed once the server's settings are known.
	settled        chan struct{}
	quiet, unheard watchdog
	reserved       int
	// latency is how long the server took to acknowledge the first frame, or zero until it has.
	opened  time.Time
	latency time.Duration
}

// NewClientConn takes over a socket on which HTTP/2 was agreed, and waits for the server's settings.
func NewClientConn(ctx context.Context, socket net.Conn) (*ClientConn, error) {
	c := &ClientConn{settled: make(chan struct{}), opened: time.Now()}
	c.mu.Lock()
	c.pending = batches.Get().(*batch)
	c.pending.WriteString(http2.ClientPreface)
	c.init(socket, c, limits{frameSize: clientFrameSize, headerBytes: clientHeaderBytes, window: clientWindow, writeTimeout: clientWriteTimeout},
		http2.Setting{ID: http2.SettingEnablePush})
	c.unheard.init(&c.mu, answerWithin, func() { c.sever(errSilent) })
	c.quiet.init(&c.mu, pingAfter, func() {
		c.control(func(f *http2.Framer) error { return f.WritePing(false, [8]byte{}) })
		c.unheard.start()
	})
	c.mu.Unlock()

	ended := make(chan error, 1)
	go func() {
		ended <- c.run(func() error { return nil })
		c.mu.Lock()
		defer c.mu.Unlock()
		c.quiet.end()
		c.unheard.end()
	}()
	select {
	case <-c.settled:
		return c, nil
	case err := <-ended:
		return nil, fmt.Errorf("start HTTP/2: %w", err)
	case <-ctx.Done():
		socket.Close()
		return nil, fmt.Errorf("start HTTP/2: %w", ctx.Err())
	}
}

// reserve takes the mutex itself. It leaves one stream spare, because Go's server counts a stream
// as open for a moment after it has written its end, and fails a request that is one too many.
func (c *ClientConn) reserve() (reserved, usable bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	limit := c.peer.streams
	if limit > 1 {
		limit--
	}
	if reserved = !c.leaving && uint32(c.reserved) < limit; reserved {
		c.reserved++
	}
	return reserved, !c.leaving
}

// closeIfIdle takes the mutex itself.
func (c *ClientConn) closeIfIdle() (closed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reserved == 0 {
		c.leave()
	}
	return c.leaving
}

func (c *ClientConn) leave() {
	c.leaving = true
	c.endIfDone()
}

func (c *ClientConn) closed(*stream) { c.reserved-- }

func (c *ClientConn) handle(frame http2.Frame) error {
	c.quiet.start()
	c.unheard.stop()
	switch f := frame.(type) {
	case *http2.MetaHeadersFrame:
		return c.handleHeaders(f)
	case *http2.DataFrame:
		return c.handleResponseData(f)
	case *http2.GoAwayFrame:
		for id, s := range c.streams {
			if id > f.LastStreamID {
				s.close(ErrUnprocessed)
			}
		}
		c.leave()
	case *http2.RSTStreamFrame:
		if s := c.streams[f.StreamID]; s != nil && f.ErrCode == http2.ErrCodeRefusedStream {
			s.close(ErrUnprocessed)
		}
	case *http2.SettingsFrame:
		if !c.peer.known {
			return c.handleFirstSettings(f)
		}
		if f.IsAck() && c.latency == 0 {
			c.latency = time.Since(c.opened)
		}
	}
	return c.handleCommon(frame)
}

func (c *ClientConn) handleFirstSettings(f *http2.SettingsFrame) error {
	switch err := c.handleSettings(f); {
	case err != nil:
		return err
	case !c.peer.known:
		return errProtocol
	case c.peer.streams == 0:
		return errNoStreams
	}
	close(c.settled)
	return nil
}

func (c *ClientConn) handleResponseData(f *http2.DataFrame) error {
	s := c.streams[f.StreamID]
	if s != nil && s.response == nil {
		s.reset(http2.ErrCodeProtocol, streamError(s.id, http2.ErrCodeProtocol))
	}
	err := c.handleData(f)
	c.stopUpload(s)
	return err
}

// stopUpload closes a stream whose response is whole, though its request is not.
func (*ClientConn) stopUpload(s *stream) {
	if s != nil && s.receivedEnd {
		s.reset(http2.ErrCodeCancel, errClosed)
	}
}

func (c *ClientConn) handleHeaders(f *http2.MetaHeadersFrame) error {
	s, err := c.streamOf(f.StreamID)
	if s == nil {
		return err
	}
	defer c.stopUpload(s)
	if s.response != nil {
		s.trailer = headerOf(f.RegularFields())
		return receiveTrailer(s, f)
	}
	header := headerOf(f.RegularFields())
	status, err := strconv.Atoi(f.PseudoValue("status"))
	length, oneLength := lengthOf(header)
	switch {
	case err != nil, !validStatus(status), f.Truncated, !oneLength, status < http.StatusOK && f.StreamEnded():
		return streamError(s.id, http2.ErrCodeProtocol)
	case status < http.StatusOK:
		return nil
	}
	s.response = &http.Response{
		StatusCode: status, Proto: "HTTP/2.0", ProtoMajor: 2,
		Header: header, ContentLength: length, Body: (*Body)(s),
	}
	if s.expected != 0 && hasBody(http.MethodGet, status) {
		s.expected = length
	} else {
		s.expected = 0
	}
	if f.StreamEnded() {
		s.response.ContentLength = max(length, 0)
		return s.receiveEnd()
	}
	if s.answered() {
		s.signal()
	}
	return nil
}

func (c *ClientConn) reject(wrong http2.StreamError) error {
	s, err := c.streamOf(wrong.StreamID)
	if s != nil {
		s.reset(wrong.Code, wrong)
	}
	return err
}
