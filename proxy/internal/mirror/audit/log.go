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
	// backlogBytes bounds the lines that wait for the output. No read begins past half of it, so
	// that those under way have room for their later stages.
	backlogBytes = 8 << 20
	// retryPause follows a write that failed, and closeWait is for the last lines.
	retryPause, closeWait = time.Second, 2 * time.Second
)

// A Log is an output of events, one to a line. A request never waits for it: while the output is
// slow or failing, the log takes no new reads, and the apiserver answers and records them.
// A nil Log keeps nothing.
type Log struct {
	output io.Writer
	log    *slog.Logger
	// more tells the writer of lines, and done that it has ended.
	more, done chan struct{}

	mu              sync.Mutex
	backlog         [][]byte
	bytes, lost     int
	failing, closed bool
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

// add reports whether the line was taken. One that begins a read is the first to be turned away.
func (l *Log) add(line []byte, begins bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch size := l.bytes + len(line); {
	case l.closed, begins && (l.failing || size > backlogBytes/2):
		return false
	case size > backlogBytes:
		l.lost++
		return false
	}
	l.backlog, l.bytes = append(l.backlog, line), l.bytes+len(line)
	select {
	case l.more <- struct{}{}:
	default:
	}
	return true
}

// write sends each line by itself, so that none is torn by others who write to the same pipe.
func (l *Log) write() {
	defer close(l.done)
	if closer, ok := l.output.(io.Closer); ok {
		defer closer.Close()
	}
	complaints := rate.Sometimes{Interval: time.Minute}
	for range l.more {
		for line := l.first(); line != nil; line = l.first() {
			n, err := l.output.Write(line)
			lost, closed := l.wrote(n, err)
			if lost > 0 {
				l.log.Error("the mirror's audit log fell behind, and lacks the later stages of some reads", "events", lost)
			}
			if err != nil && closed {
				return
			} else if err != nil {
				complaints.Do(func() { l.log.Error("cannot write the mirror's audit log; its reads are forwarded", "error", err) })
				time.Sleep(retryPause)
			}
		}
	}
}

func (l *Log) first() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.backlog) == 0 {
		return nil
	}
	return l.backlog[0]
}

// wrote takes n bytes off the first line. Once it has caught up, it returns how many lines were lost.
func (l *Log) wrote(n int, failure error) (lost int, closed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failing, l.bytes = failure != nil, l.bytes-n
	if l.backlog[0] = l.backlog[0][n:]; len(l.backlog[0]) == 0 {
		l.backlog[0], l.backlog = nil, l.backlog[1:]
	}
	if len(l.backlog) == 0 {
		lost, l.lost = l.lost, 0
	}
	return lost, l.closed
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
