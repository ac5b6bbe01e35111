package price

import (
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

const (
	// A replay is over when nothing arrives for a quiet gap. The gap is longer
	// when a bookmark is due, because then silence is more likely a stall.
	quietGap         = 100 * time.Millisecond
	quietGapBookmark = 500 * time.Millisecond
	replayDeadline   = 30 * time.Second
	// assumedCompression stands in where gzip's own count never arrives.
	assumedCompression = 10
)

// A meter measures a collection on its way through, and tells its load when it
// is over.
type meter struct {
	io.ReadCloser
	load *exchange.Load
	// grew is told of the size so far, each time that doubles.
	grew     func(bytes int64)
	reportAt int64
	gzipped  bool
	tail     [4]byte

	// Only for a replay.
	replay   replayScanner
	gap      time.Duration
	quiet    *time.Timer
	deadline time.Time

	mu       sync.Mutex // the quiet timer ends a replay from its own goroutine
	over     bool
	bytes    int64
	upstream time.Duration
}

// measure wraps the body of a response whose headers took waited to come.
func measure(response *http.Response, load *exchange.Load, waited time.Duration, grew func(int64)) {
	upgraded := response.StatusCode == http.StatusSwitchingProtocols
	if !upgraded && response.StatusCode != http.StatusOK {
		return
	}
	if response.Request != nil && response.Request.Method == http.MethodHead {
		return // an empty body says nothing of the collection
	}
	m := &meter{
		ReadCloser: response.Body, load: load, upstream: waited,
		grew: grew, reportAt: int64(exchange.HeavyCost / costPerByte),
		gzipped: response.Header.Get("Content-Encoding") == "gzip",
	}
	if load.Shape.Verb == "watch" {
		m.gap, m.deadline = quietGap, time.Now().Add(replayDeadline)
		if !upgraded && !m.gzipped {
			m.replay = scannerFor(strings.ToLower(response.Header.Get("Content-Type")))
		}
		bookmarkDue := load.EndsWithBookmark && m.replay != nil
		if bookmarkDue {
			m.gap = quietGapBookmark
		}
		m.quiet = time.AfterFunc(m.gap, func() { m.finish(!bookmarkDue, -1) })
	}
	exchange.WrapBody(response, func(io.ReadCloser) io.ReadCloser { return m })
}

func (m *meter) Read(p []byte) (int, error) {
	m.mu.Lock()
	over := m.over
	m.mu.Unlock()
	if over {
		return m.ReadCloser.Read(p)
	}
	start := time.Now()
	if m.quiet != nil {
		m.quiet.Reset(m.gap)
	}
	n, err := m.ReadCloser.Read(p)
	if m.quiet != nil {
		m.quiet.Stop() // a slow client is not a quiet upstream
	}

	m.mu.Lock()
	m.bytes += int64(n)
	m.upstream += time.Since(start)
	size, over := m.decodedSize(), m.over
	m.mu.Unlock()
	if over {
		return n, err
	}
	if size >= m.reportAt {
		m.reportAt = 2 * size
		m.grew(size)
	}
	kept := min(n, len(m.tail))
	copy(m.tail[:], m.tail[kept:])
	copy(m.tail[len(m.tail)-kept:], p[n-kept:n])

	switch {
	case m.replay != nil && m.replay.ended(p[:n]):
		m.finish(true, -1)
	case m.quiet == nil && errors.Is(err, io.EOF) && m.gzipped:
		m.finish(true, int64(binary.LittleEndian.Uint32(m.tail[:]))) // gzip ends with the size it holds
	case m.quiet == nil && errors.Is(err, io.EOF):
		m.finish(true, -1)
	case err != nil, m.quiet != nil && start.After(m.deadline):
		m.finish(false, -1)
	}
	return n, err
}

func (m *meter) Close() error {
	m.finish(false, -1)
	return m.ReadCloser.Close()
}

func (m *meter) decodedSize() int64 {
	if m.gzipped {
		return m.bytes * assumedCompression
	}
	return m.bytes
}

// finish takes the exact size, or -1 to go by the bytes seen.
func (m *meter) finish(complete bool, size int64) {
	m.mu.Lock()
	if size < 0 {
		size = m.decodedSize()
	}
	delivery := exchange.Delivery{Complete: complete, Bytes: max(size, m.bytes), Upstream: m.upstream}
	m.over = true
	m.mu.Unlock()
	m.load.Delivered(delivery)
}
