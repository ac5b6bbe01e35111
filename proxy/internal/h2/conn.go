// Package h2 speaks HTTP/2 to clients and to apiservers, on the framer of golang.org/x/net.
//
// It stands in for net/http's, which passes each frame between goroutines and parks two for
// every open watch. Here a connection has one goroutine, which reads. Whoever has something to
// send writes it, and a response that is waiting for more needs no goroutine at all.
//
// One mutex guards a connection and its streams. Unexported methods of both expect it held,
// unless they say otherwise. The reader never waits for a stream or for a write.
package h2

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// What RFC 9113 has both ends assume until they are told otherwise.
const (
	initialWindow    = 65535
	initialFrameSize = 16 << 10
	initialTableSize = 4 << 10
)

const (
	// streamWindow bounds what a stalled reader leaves in memory, unless it has a growth.
	streamWindow = 256 << 10
	// lingerTime lets a peer read the last frames, which closing the socket could overtake.
	lingerTime, lingerBytes = time.Second, 256 << 10
	maxSettings             = 100
)

var (
	errProtocol = http2.ConnectionError(http2.ErrCodeProtocol)
	errFlow     = http2.ConnectionError(http2.ErrCodeFlowControl)
	errFlood    = http2.ConnectionError(http2.ErrCodeEnhanceYourCalm)
)

// A side is what a server and a client do differently.
type side interface {
	// handle takes each frame, and passes most on to handleCommon.
	handle(http2.Frame) error
	// reject answers a frame that is wrong only for its stream.
	reject(http2.StreamError) error
	// closed is told once of each stream's end.
	closed(*stream)
}

type limits struct {
	frameSize, headerBytes uint32
	window                 int
	writeTimeout, linger   time.Duration
}

// settings are the peer's.
type settings struct {
	known                bool
	window, frameSize    int
	streams, headerBytes uint32
}

type conn struct {
	socket net.Conn
	reader *http2.Framer
	side   side
	linger time.Duration

	mu      sync.Mutex
	err     error
	peer    settings
	streams map[uint32]*stream
	// lastID is that of the latest stream, so all above it are idle. processed is the latest that a
	// server has taken on.
	lastID, processed uint32
	// leaving says that it takes no new streams, and ends with its last.
	leaving, lingering bool
	sendWindow         int
	inflow             inflow
	output
}

// init has its settings be the first frame.
func (c *conn) init(socket net.Conn, side side, limits limits, more ...http2.Setting) {
	c.socket, c.side, c.linger = socket, side, limits.linger
	c.reader = http2.NewFramer(nil, socket)
	c.reader.SetReuseFrames()
	c.reader.SetMaxReadFrameSize(limits.frameSize)
	c.reader.ReadMetaHeaders, c.reader.MaxHeaderListSize = hpack.NewDecoder(initialTableSize, nil), limits.headerBytes
	c.peer = settings{window: initialWindow, frameSize: initialFrameSize, streams: math.MaxUint32, headerBytes: math.MaxUint32}
	c.streams, c.sendWindow, c.inflow = map[uint32]*stream{}, initialWindow, newInflow(limits.window)
	c.stalled.init(&c.mu, limits.writeTimeout, func() { c.sever(errStalled) })

	c.control(func(f *http2.Framer) error {
		return errors.Join(f.WriteSettings(append(more,
			http2.Setting{ID: http2.SettingInitialWindowSize, Val: streamWindow},
			http2.Setting{ID: http2.SettingMaxFrameSize, Val: limits.frameSize},
			http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: limits.headerBytes},
		)...), f.WriteWindowUpdate(0, uint32(limits.window-initialWindow)))
	})
}

// run reads until the connection ends, and returns why. It takes the mutex itself.
func (c *conn) run(readPreface func() error) error {
	defer c.socket.Close()
	err := readPreface()
	if err != nil {
		err = c.dispatch(nil, err)
	}
	for err == nil {
		err = c.dispatch(c.reader.ReadFrame())
	}
	_, violation := errors.AsType[http2.ConnectionError](err)
	if violation && c.socket.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.CopyN(io.Discard, c.socket, lingerBytes) // it is closed either way
	}
	return err
}

// dispatch takes the mutex itself. An error ends the connection before any stream can see what a
// faulty frame has left behind.
func (c *conn) dispatch(frame http2.Frame, err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	if err = c.take(frame, err); err == nil {
		return nil
	}
	if code, violation := errors.AsType[http2.ConnectionError](err); violation {
		c.control(func(f *http2.Framer) error { return f.WriteGoAway(c.processed, http2.ErrCode(code), nil) })
	}
	c.fail(err)
	return err
}

func (c *conn) take(frame http2.Frame, err error) error {
	if errors.Is(err, http2.ErrFrameTooLarge) {
		return http2.ConnectionError(http2.ErrCodeFrameSize)
	}
	if _, isSettings := frame.(*http2.SettingsFrame); err == nil && !isSettings && !c.peer.known {
		return errProtocol
	}
	if err == nil {
		err = c.side.handle(frame)
	}
	if wrong, ok := errors.AsType[http2.StreamError](err); ok {
		err = c.side.reject(wrong)
	}
	if err == nil && c.controls > maxControls {
		return errFlood
	}
	return err
}

func (c *conn) handleCommon(frame http2.Frame) error {
	switch f := frame.(type) {
	case *http2.SettingsFrame:
		return c.handleSettings(f)
	case *http2.PingFrame:
		if !f.IsAck() {
			c.control(func(out *http2.Framer) error { return out.WritePing(true, f.Data) })
		}
	case *http2.WindowUpdateFrame:
		return c.handleWindowUpdate(f)
	case *http2.DataFrame:
		return c.handleData(f)
	case *http2.RSTStreamFrame:
		s, err := c.streamOf(f.StreamID)
		if s != nil {
			s.close(resetError(f.ErrCode))
		}
		return err
	case *http2.PriorityFrame:
		if f.StreamDep == f.StreamID {
			return streamError(f.StreamID, http2.ErrCodeProtocol)
		}
	case *http2.PushPromiseFrame, *http2.ContinuationFrame:
		return errProtocol
	}
	return nil
}

// streamOf returns nil for one that is closed, and an error too for one that was never opened.
func (c *conn) streamOf(id uint32) (*stream, error) {
	if id > c.lastID || id%2 == 0 {
		return nil, errProtocol
	}
	return c.streams[id], nil
}

func (c *conn) handleSettings(f *http2.SettingsFrame) error {
	if f.IsAck() {
		return nil
	}
	if f.NumSettings() > maxSettings {
		return errProtocol
	}
	if err := f.ForeachSetting(http2.Setting.Valid); err != nil {
		return err
	}
	window := c.peer.window
	for i := range f.NumSettings() {
		switch s := f.Setting(i); s.ID {
		case http2.SettingInitialWindowSize:
			window = int(s.Val)
		case http2.SettingMaxFrameSize:
			c.peer.frameSize = int(s.Val)
		case http2.SettingMaxConcurrentStreams:
			c.peer.streams = s.Val
		case http2.SettingMaxHeaderListSize:
			c.peer.headerBytes = s.Val
		}
	}
	if growth := window - c.peer.window; growth != 0 {
		for _, s := range c.streams {
			if !s.growWindow(growth) {
				return errFlow
			}
		}
	}
	c.peer.window, c.peer.known = window, true
	c.control((*http2.Framer).WriteSettingsAck)
	return nil
}

func (c *conn) handleWindowUpdate(f *http2.WindowUpdateFrame) error {
	if f.StreamID == 0 {
		if c.sendWindow += int(f.Increment); c.sendWindow > math.MaxInt32 {
			return errFlow
		}
		c.line.wakeFirst()
		return nil
	}
	s, err := c.streamOf(f.StreamID)
	if s != nil && !s.growWindow(int(f.Increment)) {
		return streamError(f.StreamID, http2.ErrCodeFlowControl)
	}
	return err
}

func (c *conn) handleData(f *http2.DataFrame) error {
	s, err := c.streamOf(f.StreamID)
	switch {
	case err != nil:
		return err
	case !c.inflow.take(int(f.Length)):
		return errFlow
	case s == nil:
		err = streamError(f.StreamID, http2.ErrCodeStreamClosed)
	default:
		err = s.receive(f)
	}
	if err != nil {
		c.refund(0, &c.inflow, int(f.Length))
	}
	return err
}

// refund lets the peer send more, on a stream or, for zero, on the connection.
func (c *conn) refund(id uint32, flow *inflow, bytes int) {
	if increment := flow.give(bytes); increment > 0 {
		c.control(func(f *http2.Framer) error { return f.WriteWindowUpdate(id, uint32(increment)) })
	}
}

// fail ends every stream.
func (c *conn) fail(cause error) {
	if c.err != nil {
		return
	}
	// Not wrapped, or its io.EOF could pass for the end of a body.
	c.err, c.leaving = fmt.Errorf("the HTTP/2 connection ended: %s", cause.Error()), true
	c.stalled.end()
	for _, s := range c.streams {
		s.close(c.err)
	}
	c.line.wakeFirst()
}

// sever also stops the reader, and any write.
func (c *conn) sever(cause error) {
	c.fail(cause)
	go c.socket.Close() // TLS says goodbye, which may take a while
}

// endIfDone stops the reader once a connection that is leaving has nothing left to do.
func (c *conn) endIfDone() {
	if c.leaving && !c.lingering && c.err == nil && len(c.streams) == 0 && !c.flushing && c.pending == nil {
		c.lingering = true
		_ = c.socket.SetReadDeadline(time.Now().Add(c.linger)) // fails only if it is closed
	}
}

func streamError(id uint32, code http2.ErrCode) error {
	return http2.StreamError{StreamID: id, Code: code}
}

// A resetError is the peer's reason for ending a stream.
type resetError http2.ErrCode

func (e resetError) Error() string { return "the peer reset the stream: " + http2.ErrCode(e).String() }
