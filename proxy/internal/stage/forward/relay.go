package forward

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/proxy/internal/apiserver/upstream"
	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/h2"
	"seawall.dev/seawall/proxy/internal/listener/stall"
)

// heldBytes is the largest body that either protocol's server holds until its handler returns.
const heldBytes = 2 << 10

// relay passes a response on. One that breaks is reset, so that it cannot look whole.
func (f *Forwarder) relay(w http.ResponseWriter, req *exchange.Request, response *http.Response) {
	unsized := response.ContentLength < 0
	// The apiserver's objects and LISTs come in pieces, but are of no use until whole.
	live := unsized && (req.Kind == exchange.Watch || req.Aggregated || !req.Info.IsResourceRequest)
	c := &copier{from: response, to: w, client: *http.NewResponseController(w), live: live, drains: req.Kind != exchange.Watch && !req.Aggregated}
	if live && req.Kind == exchange.Watch && response.StatusCode == http.StatusOK {
		c.stream = upstream.StreamOf(response)
	}
	replayed := c.followReplay(req.Load)
	begin(w, req, response)
	defer req.Finally(c.close)

	if unsized || response.ContentLength > heldBytes {
		c.guard = stall.ForResponse(&c.client)
		// A watch lasts, and a client that is cut off loads its collection again. Any other
		// response would keep the apiserver's memory, and time out there within a minute.
		if c.extended = (req.Kind == exchange.Watch || req.Observed()) && f.SlowReaders != nil; c.extended {
			c.guard.Extend(req.Context(), f.SlowReaders, req.Client.Workload)
		}
	}
	if live {
		_ = c.write(nil, true) // the next write fails too
	}
	for !replayed() {
		if c.copyPiece() {
			return
		}
	}
	response.Header, response.Request = nil, nil // an open watch would keep them
	req.Suspend(c.copyEvents)
}

// begin shows a response to the other stages, and passes its headers on.
func begin(w http.ResponseWriter, req *exchange.Request, response *http.Response) {
	cleanResponse(response.Header)
	ok := response.StatusCode == http.StatusOK
	if req.Kind == exchange.List && ok {
		response.Body = fullReads{response.Body}
	}
	req.Responded(response)
	if req.Kind == exchange.Watch && ok {
		response.Body = &endsCleanly{ReadCloser: response.Body, began: req.Arrived}
	}
	addAll(w.Header(), response.Header, "")
	w.WriteHeader(response.StatusCode)
}

type copier struct {
	from *http.Response
	// stream is nil unless it is a watch's, and tells when it has more.
	stream *h2.Body
	to     http.ResponseWriter
	client http.ResponseController
	guard  *stall.Guard
	// live has each piece sent on at once.
	live bool
	// drains has it read to its end even if the client has gone, since the apiserver works on.
	drains   bool
	extended bool
}

// followReplay returns a function that reports whether the answer may be suspended. A replay may not,
// since it is seated, and measured by how long its reads take.
func (c *copier) followReplay(load *exchange.Load) (over func() bool) {
	if c.stream == nil || load == nil {
		return c.hasStream
	}
	delivered := new(atomic.Bool)
	load.OnDelivered(func(exchange.Delivery) {
		delivered.Store(true)
		c.stream.StopWaiting()
	})
	return delivered.Load
}

func (c *copier) hasStream() bool { return c.stream != nil }

func (c *copier) copyEvents(wake func()) (over bool) {
	for !over && c.stream.Ready(wake) {
		over = c.copyPiece()
	}
	return over
}

// copyPiece reports whether the response is whole.
func (c *copier) copyPiece() (over bool) {
	var err error
	if c.live {
		_, err = c.from.Body.Read(nil) // this waits for data, so that no buffer does
	}
	if err == nil {
		err = c.copyBuffer()
	}
	switch {
	case err == nil:
		return false
	case err != io.EOF: //nolint:errorlint // readers return it bare
		c.extended = false
		panic(http.ErrAbortHandler)
	case len(c.from.Trailer) > 0:
		_ = c.write(nil, true) // a response that is not chunked can have no trailer
		addAll(c.to.Header(), c.from.Trailer, http.TrailerPrefix)
	}
	return true
}

func (c *copier) copyBuffer() error {
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	n, err := c.from.Body.Read(buffer)
	if n == 0 || c.write(buffer[:n], c.live) == nil {
		return err
	}
	for c.drains && err == nil {
		n, err = c.from.Body.Read(buffer)
		_, _ = c.to.Write(buffer[:n]) // it fails at once, but is measured on its way
	}
	return io.ErrClosedPipe
}

func (c *copier) close() {
	if c.guard != nil {
		c.guard.Finish(c.extended)
	}
	c.from.Body.Close()
}

func (c *copier) write(p []byte, flush bool) error {
	c.guard.Arm()
	defer c.guard.Disarm()
	_, err := c.to.Write(p)
	if err == nil && flush {
		_ = c.client.Flush() // the next write fails too
	}
	return err
}

// endsCleanly turns a broken watch into an ended one. An informer resumes after
// a clean end, but relists after a reset.
type endsCleanly struct {
	io.ReadCloser
	began time.Time
}

func (b *endsCleanly) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == nil || err == io.EOF {
		return n, err
	}
	time.Sleep(exchange.ShortestWatch - time.Since(b.began))
	return n, io.EOF
}

// fullReads passes a LIST on in whole buffers. The apiserver sends it object by
// object, and each piece would otherwise be written on its own.
type fullReads struct{ io.ReadCloser }

func (b fullReads) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = b.ReadCloser.Read(p[n:])
		n += more
	}
	return n, err
}

// bufferSize fills two TLS records with one HTTP/2 frame. The frame's header would
// otherwise take a third, and a packet of its own.
const bufferSize = 2*(16<<10) - 9

type bufferPool struct{ pool sync.Pool }

var buffers bufferPool

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
