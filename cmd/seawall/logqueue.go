package main

import (
	"bytes"
	"io"
	"time"
)

const (
	mostQueuedLogLines = 4096
	logFlushWait       = 2 * time.Second
)

// A logQueue keeps a slow log collector from stalling requests. The mirror's audit log can
// saturate a collector that reads both outputs. Lines that find the queue full are dropped.
type logQueue struct{ lines chan logLine }

// A logLine is text to write, or a channel to close once all before it are written.
type logLine struct {
	text    []byte
	written chan struct{}
}

func newLogQueue(out io.Writer) *logQueue {
	q := &logQueue{make(chan logLine, mostQueuedLogLines)}
	go func() {
		for line := range q.lines {
			if line.written != nil {
				close(line.written)
				return
			}
			_, _ = out.Write(line.text) // there is nowhere else to tell of a failure
		}
	}()
	return q
}

func (q *logQueue) Write(text []byte) (int, error) {
	select {
	case q.lines <- logLine{text: bytes.Clone(text)}:
	default:
	}
	return len(text), nil
}

// flush waits briefly for the lines so far. None is written after them.
func (q *logQueue) flush() {
	last, late := logLine{written: make(chan struct{})}, time.After(logFlushWait)
	select {
	case q.lines <- last:
	case <-late:
		return
	}
	select {
	case <-last.written:
	case <-late:
	}
}
