package forward

import (
	"io"
	"net/http"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener/stall"
)

const (
	// heldBytes is the largest body that net/http holds until its handler returns.
	heldBytes = 2 << 10
)

// relay passes a response on. One that breaks is reset, so that it cannot look whole.
func (f *Forwarder) relay(w http.ResponseWriter, req *exchange.Request, response *http.Response) {
	unsized := response.ContentLength < 0
	// The apiserver's objects and LISTs come in pieces, but are of no use until whole.
	live := unsized && (req.Kind == exchange.Watch || req.Aggregated || !req.Info.IsResourceRequest)
	begin(w, req, response)
	defer response.Body.Close()

	c := copier{from: response.Body, to: w, client: http.NewResponseController(w), live: live}
	if unsized || response.ContentLength > heldBytes {
		c.guard = stall.ForResponse(c.client)
		// A watch lasts, and a client that is cut off loads its collection again. Any other
		// response would keep the apiserver's memory, and time out there within a minute.
		if c.patient = (req.Kind == exchange.Watch || req.Observed()) && f.Patience != nil; c.patient {
			c.guard.Extend(req.Context(), f.Patience, req.Client.Workload)
		}
		defer func() { c.guard.Finish(c.patient) }()
	}
	if c.copy() != io.EOF { //nolint:errorlint // readers return it bare
		c.patient = false
		panic(http.ErrAbortHandler)
	}
	if len(response.Trailer) > 0 {
		_ = c.write(nil, true) // a response that is not chunked can have no trailer
		addAll(w.Header(), response.Trailer, http.TrailerPrefix)
	}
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
	from   io.Reader
	to     io.Writer
	client *http.ResponseController
	guard  *stall.Guard
	// live has each piece sent on at once.
	live    bool
	patient bool
}

func (c *copier) copy() (err error) {
	if c.live {
		err = c.write(nil, true)
	}
	for err == nil {
		if c.live {
			// An empty read waits for data, so that an idle watch holds no buffer.
			if _, err := c.from.Read(nil); err != nil {
				return err
			}
		}
		err = c.copyPiece()
	}
	return err
}

func (c *copier) copyPiece() error {
	buffer := buffers.Get()
	defer buffers.Put(buffer)
	n, err := c.from.Read(buffer)
	if n > 0 && c.write(buffer[:n], c.live) != nil {
		return io.ErrClosedPipe
	}
	return err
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
