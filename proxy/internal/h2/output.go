package h2

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/net/http2"
)

const (
	// batchBytes fills two TLS records. Streams wait while so much is unwritten.
	batchBytes, frameHeaderBytes = 32 << 10, 9
	// maxControls bounds the frames that a peer can have queued without reading them, as in net/http.
	maxControls = 10_000
)

var errStalled = errors.New("the peer has stopped reading")

// output is what a connection has yet to write. Frames gather in one batch while the one before
// is written, so a busy connection needs few system calls and an idle one no buffer.
type output struct {
	pending  *batch
	controls int
	flushing bool
	line     line
	stalled  watchdog
	// tableless says that the peer knows that its table of header fields stays empty.
	tableless bool
}

type batch struct {
	bytes.Buffer
	framer *http2.Framer
}

var batches = sync.Pool{New: func() any {
	b := new(batch)
	b.framer = http2.NewFramer(b, nil)
	return b
}}

// queue takes what writes frames. That can fail only for a frame that is illegal.
func (c *conn) queue(write func(*http2.Framer) error) {
	if c.err != nil {
		return
	}
	if c.pending == nil {
		c.pending = batches.Get().(*batch)
	}
	if err := write(c.pending.framer); err != nil {
		c.sever(err)
	}
}

// control sends a small frame without waiting.
func (c *conn) control(write func(*http2.Framer) error) {
	c.queue(write)
	c.controls++
	c.flushSoon()
}

// queueFields takes a block that newDraft began.
func (c *conn) queueFields(id uint32, block []byte, end bool) {
	if c.tableless {
		block = block[1:]
	}
	c.tableless = true
	c.queue(func(f *http2.Framer) error {
		n := min(len(block), c.peer.frameSize)
		err := f.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block[:n], EndStream: end, EndHeaders: n == len(block)})
		for block = block[n:]; len(block) > 0 && err == nil; block = block[n:] {
			n = min(len(block), c.peer.frameSize)
			err = f.WriteContinuation(id, n == len(block), block[:n])
		}
		return err
	})
}

// room returns how much data the next frame may hold before the batch is full.
func (c *conn) room() int {
	if c.pending == nil {
		return batchBytes - frameHeaderBytes
	}
	return batchBytes - frameHeaderBytes - c.pending.Len()
}

// flush writes what is pending, without the mutex, unless another goroutine is at it. So a peer
// whose socket is full can hold up one caller, past its context and deadline, until the connection ends.
func (c *conn) flush() {
	if c.flushing || c.pending == nil {
		return
	}
	c.flushing = true
	if len(c.streams) > 1 && c.pending.Len() < batchBytes/4 {
		c.mu.Unlock()
		runtime.Gosched() // streams that were woken together can then share one write
		c.mu.Lock()
	}
	c.writeBatch()
	c.flushing = false
	c.flushSoon() // what came meanwhile is not this caller's to wait for
	c.endIfDone()
}

// flushSoon is for those who must not wait for the peer.
func (c *conn) flushSoon() {
	if c.flushing || c.pending == nil {
		return
	}
	c.flushing = true
	go func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for c.pending != nil {
			c.writeBatch()
		}
		c.flushing = false
		c.endIfDone()
	}()
}

func (c *conn) writeBatch() {
	b := c.pending
	c.pending, c.controls = nil, 0
	c.line.wakeFirst()
	c.stalled.start()
	c.mu.Unlock()
	_, err := c.socket.Write(b.Bytes())
	if b.Reset(); b.Cap() <= 4*batchBytes {
		batches.Put(b)
	}
	c.mu.Lock()
	c.stalled.stop()
	if err != nil {
		c.sever(err)
	}
}

// A line has the streams that wait for room in the batch or in the connection's window, so that
// they take turns. Those that need no window come first.
type line []*stream

func (l *line) join(s *stream) {
	place := len(*l)
	for !s.needsWindow && place > 0 && (*l)[place-1].needsWindow {
		place--
	}
	*l, s.inLine = slices.Insert(*l, place, s), true
}

func (l *line) leave(s *stream) {
	if s.inLine {
		place := slices.Index(*l, s)
		*l, s.inLine = slices.Delete(*l, place, place+1), false
		l.wakeFirst()
	}
}

func (l *line) wakeFirst() {
	if len(*l) > 0 {
		(*l)[0].changed.Broadcast()
	}
}
