package audit

import (
	"bytes"
	"log/slog"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// A collector takes nothing until it reads, and only a part of each line while it is full.
type collector struct {
	reads    chan struct{}
	full     atomic.Bool
	received bytes.Buffer
}

func (c *collector) Write(p []byte) (int, error) {
	if <-c.reads; c.full.Load() {
		n, _ := c.received.Write(p[:len(p)/2])
		return n, syscall.ENOSPC
	}
	return c.received.Write(p)
}

var line = append(bytes.Repeat([]byte("x"), 999), '\n')

func TestASlowCollectorStallsNobodyAndMissesNoRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &collector{reads: make(chan struct{})}
		l, taken := New(c, slog.New(slog.DiscardHandler)), 0
		for l.add(line, true) {
			taken++
		}
		if taken*len(line) > backlogBytes || !l.add(line, false) {
			t.Errorf("it took %d reads, and has no room for the end of one", taken)
		}
		close(c.reads)
		if synctest.Wait(); !l.add(line, true) {
			t.Error("it takes no read once the collector has caught up")
		}
		if l.Close(); !bytes.Equal(c.received.Bytes(), bytes.Repeat(line, taken+2)) {
			t.Errorf("%d bytes came of %d lines", c.received.Len(), taken+2)
		}
	})
}

func TestAFailingOutputTakesNoReadAndLosesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &collector{reads: make(chan struct{})}
		c.full.Store(true)
		close(c.reads)
		l := New(c, slog.New(slog.DiscardHandler))
		l.add(line, true)
		if synctest.Wait(); l.add(line, true) {
			t.Error("it takes a read that it cannot write")
		}
		c.full.Store(false)
		if time.Sleep(2 * retryPause); !l.add(line, true) {
			t.Error("it has not recovered")
		}
		if l.Close(); !bytes.Equal(c.received.Bytes(), bytes.Repeat(line, 2)) {
			t.Errorf("%d bytes came of two lines", c.received.Len())
		}
	})
}
