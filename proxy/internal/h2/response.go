package h2

import (
	"errors"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
)

// heldBytes is the largest body that is held until the handler returns or flushes, as in
// net/http. So a short answer leaves in one piece, and its handler never waits for the client.
const heldBytes = 4 << 10

var errShortBody = errors.New("the handler wrote less than its Content-Length")

// A response is a server's stream. Its own methods take the mutex themselves, and its own fields
// are the handler's.
type response struct {
	stream
	serverConn *serverConn
	// owesContinue is guarded by the mutex.
	owesContinue bool

	// These two are nil once the handler has been called.
	handler http.Handler
	request *http.Request
	rest    func(wake func()) (over bool)
	// wakes counts the calls of resume that have not been acted on.
	wakes atomic.Int32
	// weight is what the server's Hold was told.
	weight int32

	method string
	header http.Header
	status int
	// announced has the names of the trailer.
	announced []string
	// remaining is what Content-Length still allows, or negative.
	remaining int64
	// held is nil while nothing is. It has the header until begun.
	held    *draft
	begun   bool
	failure error
}

func (r *response) Header() http.Header {
	if r.header == nil {
		r.header = http.Header{}
	}
	return r.header
}

func (r *response) WriteHeader(status int) {
	if r.status != 0 {
		return
	}
	if !validStatus(status) {
		panic("invalid status " + strconv.Itoa(status))
	}
	d := newDraft()
	d.add(":status", strconv.Itoa(status))
	for name, values := range r.header {
		if !isConnectionSpecific(name) && name != "Content-Length" {
			d.addAll(name, values)
		}
	}
	if status < http.StatusOK {
		defer d.free()
		r.pass(d.block, nil, false)
		return
	}
	if _, dated := r.header["Date"]; !dated {
		d.add("date", time.Now().UTC().Format(http.TimeFormat))
	}
	if r.remaining, _ = lengthOf(r.header); r.remaining >= 0 {
		d.add("content-length", r.header["Content-Length"][0])
	}
	r.status, r.held, r.announced = status, d, r.header["Trailer"]
	if r.header.Get("Connection") == "close" {
		r.serverConn.dismiss()
	}
}

func (r *response) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	switch {
	case r.failure != nil:
		return 0, r.failure
	case r.method == http.MethodHead, len(p) == 0:
		return len(p), nil
	case !hasBody(r.method, r.status):
		return 0, http.ErrBodyNotAllowed
	case r.remaining >= 0 && int64(len(p)) > r.remaining:
		return 0, http.ErrContentLength
	}
	r.remaining -= int64(len(p))
	if r.held != nil && len(r.held.data) > 0 && len(r.held.data)+len(p) > heldBytes {
		r.passHeld(nil, false)
	}
	if len(p) > heldBytes {
		r.passHeld(p, false)
	} else {
		if r.held == nil {
			r.held = newDraft()
		}
		r.held.data = append(r.held.data, p...)
	}
	if r.failure != nil {
		return 0, r.failure
	}
	return len(p), nil
}

// FlushError is for http.ResponseController.
func (r *response) FlushError() error {
	if r.WriteHeader(http.StatusOK); r.held != nil {
		r.passHeld(nil, false)
	}
	return r.failure
}

// passHeld sends what is held. It takes data only if none is.
func (r *response) passHeld(data []byte, end bool) {
	var block []byte
	if d := r.held; d != nil {
		defer d.free()
		if !r.begun {
			block = d.block
		}
		if data == nil {
			data = d.data
		}
	}
	r.held, r.begun = nil, true
	r.pass(block, data, end)
}

func (r *response) pass(block, data []byte, end bool) {
	r.conn.mu.Lock()
	defer r.conn.mu.Unlock()
	if r.begun {
		r.owesContinue = false
	}
	if end {
		r.drop() // nobody reads the request any more, and the client may hold up the end
		if r.writeDeadline.IsZero() {
			r.writeDeadline = time.Now().Add(r.serverConn.server.WriteTimeout)
		}
	}
	r.failure = r.send(block, data, end)
}

// finish ends the response, or leaves the stream open if that would be untrue.
func (r *response) finish() {
	r.WriteHeader(http.StatusOK)
	withBody := hasBody(r.method, r.status)
	if withBody && r.remaining > 0 {
		r.failure = errShortBody
	}
	if r.failure != nil {
		return
	}
	if withBody && !r.begun && r.remaining < 0 {
		r.held.add("content-length", strconv.Itoa(len(r.held.data)))
	}
	trailer := r.trailer()
	if r.passHeld(nil, trailer == nil); trailer != nil {
		defer trailer.free()
		r.pass(trailer.block, nil, true)
	}
}

// trailer returns nil if there is none.
func (r *response) trailer() (d *draft) {
	for name, values := range r.header {
		bare, prefixed := strings.CutPrefix(name, http.TrailerPrefix)
		if (prefixed || httpguts.HeaderValuesContainsToken(r.announced, name)) && httpguts.ValidTrailerHeader(bare) {
			if d == nil {
				d = newDraft()
			}
			d.addAll(bare, values)
		}
	}
	return d
}

// SetReadDeadline is for http.ResponseController.
func (r *response) SetReadDeadline(deadline time.Time) error {
	r.conn.mu.Lock()
	defer r.conn.mu.Unlock()
	r.readDeadline = deadline
	r.changed.Broadcast()
	return nil
}

// SetWriteDeadline is for http.ResponseController. One that passes resets the stream at its next
// write, and one that has passed at once.
func (r *response) SetWriteDeadline(deadline time.Time) error {
	r.conn.mu.Lock()
	defer r.conn.mu.Unlock()
	if r.writeDeadline = deadline; passed(deadline) {
		r.reset(http2.ErrCodeInternal, os.ErrDeadlineExceeded)
	}
	r.changed.Broadcast()
	return nil
}
