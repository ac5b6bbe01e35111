package audit

import (
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"gopkg.in/natefinch/lumberjack.v2"
)

// The targets that are not files. The first is kube-apiserver's spelling.
const (
	Stdout = "-"
	Off    = "off"
)

const (
	fileMegabytes, oldFiles = 100, 10
	// writeWait is how long a read waits for its first line, before the apiserver answers and records it.
	writeWait = time.Second
	// retryPause follows a write that failed, and closeWait is for the last lines.
	retryPause, closeWait = time.Second, 2 * time.Second
)

// A Log is an output of events, one to a line. A read begins only once its first line is written, so
// neither a crash nor a stalled output hides one. That bounds the backlog too, which holds only the
// lines of reads under way and of one writeWait's arrivals. A nil Log keeps nothing.
type Log struct {
	output io.Writer
	log    *slog.Logger
	// more tells the writer of lines, and done that it has ended.
	more, done chan struct{}

	mu      sync.Mutex
	backlog []pending
	closed  bool
}

type pending struct {
	line    []byte
	added   time.Time
	written chan struct{}
}

// Open takes Stdout, Off, or a file to append to, which it rotates. Call Close.
func Open(target string, log *slog.Logger) (*Log, error) {
	switch target {
	case Off:
		return nil, nil
	case Stdout:
		return New(struct{ io.Writer }{os.Stdout}, log), nil // not ours to close
	}
	file := &lumberjack.Logger{Filename: target, MaxSize: fileMegabytes, MaxBackups: oldFiles}
	if _, err := file.Write(nil); err != nil { // it opens the file only then
		return nil, err
	}
	return New(file, log), nil
}

// New returns a log that writes to output, and closes it at the end if it can be closed.
func New(output io.Writer, log *slog.Logger) *Log {
	l := &Log{output: output, log: log, more: make(chan struct{}, 1), done: make(chan struct{})}
	go l.write()
	return l
}

// begin reports whether the first line of a read has been written. If not, it may still be later.
func (l *Log) begin(line []byte) bool {
	if oldest, waits := l.oldest(); waits && time.Since(oldest.added) >= writeWait {
		return false
	}
	select {
	case <-l.add(line):
		return true
	case <-time.After(writeWait):
		return false
	}
}

// add returns a channel that is closed once the line is written.
func (l *Log) add(line []byte) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	written := make(chan struct{})
	if !l.closed {
		l.backlog = append(l.backlog, pending{line, time.Now(), written})
		select {
		case l.more <- struct{}{}:
		default:
		}
	}
	return written
}

// write sends each line by itself, so that none is torn by others who write to the same pipe.
func (l *Log) write() {
	defer close(l.done)
	if closer, ok := l.output.(io.Closer); ok {
		defer closer.Close()
	}
	complaints := rate.Sometimes{Interval: time.Minute}
	for range l.more {
		for next, waits := l.oldest(); waits; next, waits = l.oldest() {
			n, err := l.output.Write(next.line)
			if closed := l.wrote(n); err != nil && closed {
				return
			} else if err != nil {
				complaints.Do(func() { l.log.Error("cannot write the mirror's audit log; its reads are forwarded", "error", err) })
				time.Sleep(retryPause)
			}
		}
	}
}

func (l *Log) oldest() (pending, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.backlog) == 0 {
		return pending{}, false
	}
	return l.backlog[0], true
}

// wrote takes n bytes off the oldest line.
func (l *Log) wrote(n int) (closed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	oldest := &l.backlog[0]
	if oldest.line = oldest.line[n:]; len(oldest.line) == 0 {
		close(oldest.written)
		l.backlog[0], l.backlog = pending{}, l.backlog[1:]
	}
	return l.closed
}

// Close waits briefly for the last lines to be written.
func (l *Log) Close() {
	if l == nil {
		return
	}
	l.mu.Lock()
	l.closed = true
	close(l.more)
	l.mu.Unlock()
	select {
	case <-l.done:
	case <-time.After(closeWait):
	}
}
