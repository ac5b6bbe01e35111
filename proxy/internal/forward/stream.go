package forward

import (
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// stallTimeout is how long a client may take to accept one buffer.
	stallTimeout = 15 * time.Second
	// A response of up to neverBlocks bytes fits in net/http's own buffer.
	neverBlocks = 2 << 10
)

// A stallGuard cuts off a client that stops reading. The copy loop writes
// between two reads, so that is when the deadline runs.
type stallGuard struct {
	io.ReadCloser
	client *http.ResponseController
	armed  bool
}

func (g *stallGuard) Read(p []byte) (int, error) {
	if g.armed {
		_ = g.client.SetWriteDeadline(time.Time{})
	}
	n, err := g.ReadCloser.Read(p)
	// It fails only where the response is held in memory, which cannot stall.
	g.armed = g.client.SetWriteDeadline(time.Now().Add(stallTimeout)) == nil
	return n, err
}

// An informer relists after a watch that ends empty within a second.
const shortestWatch = 1100 * time.Millisecond

// endsCleanly turns a broken watch into an ended one. An informer resumes after
// a clean end, but relists after a reset.
type endsCleanly struct {
	io.ReadCloser
	began time.Time
}

func (b *endsCleanly) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == nil || err == io.EOF { //nolint:errorlint // readers return it bare
		return n, err
	}
	time.Sleep(shortestWatch - time.Since(b.began))
	return n, io.EOF
}

// fullReads passes a LIST on in whole buffers. The apiserver sends it object by
// object, and each piece would otherwise be flushed on its own.
type fullReads struct{ io.ReadCloser }

func (b fullReads) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = b.ReadCloser.Read(p[n:])
		n += more
	}
	return n, err
}

const bufferSize = 32 << 10

type bufferPool struct{ pool sync.Pool }

var buffers bufferPool

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
