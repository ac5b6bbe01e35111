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
	// A replay is over when less than a trickle arrives in a quiet gap. The gap is
	// longer when a bookmark is due, because then silence is more likely a stall.
	trickle          = 16 << 10
	quietGap         = 100 * time.Millisecond
	quietGapBookmark = 500 * time.Millisecond
	replayDeadline   = 30 * time.Second
	// In case the gap was a stall, what soon follows it can still raise the price.
	afterQuiet = 2 * time.Second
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
	// The size and upstream time at the last progress beyond a trickle.
	markSize int64
	markTime time.Duration

	mu         sync.Mutex // the quiet timer ends a replay from its own goroutine
	countUntil time.Time  // zero until it is over
	bytes      int64
	upstream   time.Duration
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
		ReadCloser: response.Body, load: load, upstream: waited, markTime: waited,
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
		m.quiet = time.AfterFunc(m.gap, func() { m.finish(!bookmarkDue, -1, afterQuiet) })
	}
	exchange.WrapBody(response, func(io.ReadCloser) io.ReadCloser { return m })
}

func (m *meter) Read(p []byte) (int, error) {
	start := time.Now()
	m.mu.Lock()
	over, counting := !m.countUntil.IsZero(), start.Before(m.countUntil)
	m.mu.Unlock()
	if over && !counting {
		return m.ReadCloser.Read(p)
	}
	if m.quiet != nil && !over {
		m.quiet.Reset(m.gap - (m.upstream - m.markTime))
	}
	n, err := m.ReadCloser.Read(p)
	if m.quiet != nil {
		m.quiet.Stop() // a slow client is not a quiet upstream
	}

	m.mu.Lock()
	m.bytes += int64(n)
	m.upstream += time.Since(start)
	size := m.decodedSize()
	m.mu.Unlock()
	if size >= m.markSize+trickle {
		m.markSize, m.markTime = size, m.upstream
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
		m.finish(true, -1, 0)
	case m.quiet == nil && errors.Is(err, io.EOF) && m.gzipped:
		m.finish(true, int64(binary.LittleEndian.Uint32(m.tail[:])), 0) // gzip ends with the size it holds
	case m.quiet == nil && errors.Is(err, io.EOF):
		m.finish(true, -1, 0)
	case err != nil, m.quiet != nil && start.After(m.deadline):
		m.finish(false, -1, 0)
	}
	return n, err
}

func (m *meter) Close() error {
	m.finish(false, -1, 0)
	return m.ReadCloser.Close()
}

func (m *meter) decodedSize() int64 {
	if m.gzipped {
		return m.bytes * assumedCompression
	}
	return m.bytes
}

// finish takes the exact size, or -1 to go by the bytes seen.
func (m *meter) finish(complete bool, size int64, keepCounting time.Duration) {
	m.mu.Lock()
	if size < 0 {
		size = m.decodedSize()
	}
	delivery := exchange.Delivery{Complete: complete, Bytes: max(size, m.bytes), Upstream: m.upstream}
	m.countUntil = time.Now().Add(keepCounting)
	m.mu.Unlock()
	m.load.Delivered(delivery)
}
