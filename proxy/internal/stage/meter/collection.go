package meter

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
	// firstReport is the size that makes a load heavy.
	firstReport = int64(exchange.HeavyCost / exchange.CostPerByte)
)

// A collection is measured on its way from an upstream, and tells its load when it
// is over.
type collection struct {
	io.ReadCloser
	load *exchange.Load
	// reportAt is the size at which the load is next told that it grew.
	reportAt int64
	gzipped  bool
	tail     [4]byte

	// Only for a replay.
	replay   replayScanner
	inflater *inflater // the replay's scanner, if it is gzipped
	gap      time.Duration
	quiet    *time.Timer
	// The size and upstream time at the last progress beyond a trickle.
	markSize int64
	markTime time.Duration

	mu         sync.Mutex // timers end a replay from their own goroutines
	countUntil time.Time  // zero until it is over
	overdue    *time.Timer
	bytes      int64
	inflated   int64
	upstream   time.Duration
}

// measure wraps the body of a response.
func measure(response *http.Response, load *exchange.Load) {
	upgraded := response.StatusCode == http.StatusSwitchingProtocols
	if !upgraded && response.StatusCode != http.StatusOK {
		return
	}
	if response.Request != nil && response.Request.Method == http.MethodHead {
		return // an empty body says nothing of the collection
	}
	c := &collection{
		ReadCloser: response.Body, load: load,
		reportAt: firstReport,
		gzipped:  response.Header.Get("Content-Encoding") == "gzip",
	}
	if load.Shape.Verb == "watch" {
		if !upgraded {
			c.replay = scannerFor(strings.ToLower(response.Header.Get("Content-Type")))
		}
		c.followReplay()
	}
	exchange.WrapBody(response, func(io.ReadCloser) io.ReadCloser { return c })
}

func (c *collection) followReplay() {
	if c.gzipped && c.replay != nil {
		c.inflater = newInflater(c.replay)
		c.replay = c.inflater
	}
	bookmarkDue := c.load.EndsWithBookmark && c.replay != nil
	c.gap = quietGap
	if bookmarkDue {
		c.gap = quietGapBookmark
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quiet = time.AfterFunc(c.gap, func() { c.finish(!bookmarkDue, -1, afterQuiet) })
	// On a timer, because a slow client may keep the next read away for minutes.
	c.overdue = time.AfterFunc(replayDeadline, func() { c.finish(false, -1, 0) })
}

// stopScanning frees what an open watch no longer needs.
func (c *collection) stopScanning() {
	if c.inflater != nil {
		c.inflater.stop()
		c.replay, c.inflater = nil, nil
	}
}

func (c *collection) Read(p []byte) (int, error) {
	start := time.Now()
	c.mu.Lock()
	over, counting := !c.countUntil.IsZero(), start.Before(c.countUntil)
	c.mu.Unlock()
	if over && !counting {
		c.stopScanning()
		return c.ReadCloser.Read(p)
	}
	if c.quiet != nil && !over {
		c.quiet.Reset(c.gap - (c.upstream - c.markTime))
	}
	n, err := c.ReadCloser.Read(p)
	if c.quiet != nil {
		c.quiet.Stop() // a slow client is not a quiet upstream
	}
	waited := time.Since(start)
	ended := c.replay != nil && c.replay.ended(p[:n])

	c.mu.Lock()
	c.bytes += int64(n)
	c.upstream += waited
	if c.inflater != nil {
		c.inflated = c.inflater.size
	}
	size := c.decodedSize()
	c.mu.Unlock()
	if size >= c.markSize+trickle {
		c.markSize, c.markTime = size, c.upstream
	}
	if size >= c.reportAt {
		c.reportAt = 2 * size
		c.load.Grown(size)
	}
	kept := min(n, len(c.tail))
	copy(c.tail[:], c.tail[kept:])
	copy(c.tail[len(c.tail)-kept:], p[n-kept:n])

	switch {
	case ended:
		c.finish(true, -1, 0)
	case c.quiet == nil && errors.Is(err, io.EOF) && c.gzipped:
		c.finish(true, int64(binary.LittleEndian.Uint32(c.tail[:])), 0) // gzip ends with the size it holds
	case c.quiet == nil && errors.Is(err, io.EOF):
		c.finish(true, -1, 0)
	case err != nil:
		c.finish(false, -1, 0)
	}
	return n, err
}

func (c *collection) Close() error {
	c.stopScanning()
	c.finish(false, -1, 0)
	return c.ReadCloser.Close()
}

func (c *collection) decodedSize() int64 {
	switch {
	case c.inflated > 0:
		return c.inflated
	case c.gzipped:
		return c.bytes * assumedCompression
	default:
		return c.bytes
	}
}

// finish takes the exact size, or -1 to go by the bytes seen.
func (c *collection) finish(complete bool, size int64, keepCounting time.Duration) {
	c.mu.Lock()
	if c.overdue != nil {
		c.overdue.Stop()
	}
	if size < 0 {
		size = c.decodedSize()
	}
	delivery := exchange.Delivery{Complete: complete, Bytes: max(size, c.bytes)}
	c.countUntil = time.Now().Add(keepCounting)
	c.mu.Unlock()
	c.load.Delivered(delivery)
}
