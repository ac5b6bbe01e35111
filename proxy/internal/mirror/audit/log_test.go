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

func TestAReadBeginsOnlyOnceItsLineIsWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &collector{reads: make(chan struct{})}
		l := New(c, slog.New(slog.DiscardHandler))
		defer l.Close()
		time.AfterFunc(writeWait/2, func() { close(c.reads) })
		if !l.begin(line) || !bytes.Equal(c.received.Bytes(), line) {
			t.Errorf("the read was turned away, or began with %d bytes of its line written", c.received.Len())
		}
	})
}

func TestAStalledCollectorTurnsReadsAwayAndLosesNoLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const openWatches = 20000
		c := &collector{reads: make(chan struct{})}
		l, began := New(c, slog.New(slog.DiscardHandler)), time.Now()
		for range 100 {
			if l.begin(line) {
				t.Fatal("a read began that is not in the log")
			}
		}
		for range openWatches {
			l.add(line)
		}
		if waited := time.Since(began); waited != writeWait {
			t.Errorf("they waited %v in all, want only the first to wait", waited)
		}
		close(c.reads)
		if synctest.Wait(); !l.begin(line) {
			t.Error("it takes no read once the collector has caught up")
		}
		if l.Close(); !bytes.Equal(c.received.Bytes(), bytes.Repeat(line, openWatches+2)) {
			t.Errorf("%d bytes came of %d lines", c.received.Len(), openWatches+2)
		}
	})
}

func TestAFailingOutputTakesNoReadAndTearsNoLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &collector{reads: make(chan struct{})}
		c.full.Store(true)
		close(c.reads)
		l := New(c, slog.New(slog.DiscardHandler))
		if l.begin(line) {
			t.Error("it takes a read that it cannot write")
		}
		c.full.Store(false)
		if time.Sleep(2 * retryPause); !l.begin(line) {
			t.Error("it has not recovered")
		}
		if l.Close(); !bytes.Equal(c.received.Bytes(), bytes.Repeat(line, 2)) {
			t.Errorf("%d bytes came of two lines", c.received.Len())
		}
	})
}
