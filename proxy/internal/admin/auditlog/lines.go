package auditlog

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/tidwall/gjson"
)

// dockerPartSize is where Docker splits a line.
const dockerPartSize = 16 << 10

// lines reads text as it was written before a container runtime wrapped its lines and split the long
// ones. It holds only a part of a line at a time.
type lines struct {
	text *bufio.Reader
	// part is what has been read of the present line, and used how much of that has been taken.
	part []byte
	used int
	// starts and ends say that part is the first and the last of its line.
	starts, ends bool
	// within says that text is in the middle of one of its own lines, which wrapping describes.
	within   bool
	wrapping wrapping
	err      error
}

// A wrapping is what a container runtime says of a line.
type wrapping struct {
	stderr bool
	// split says that it goes on in the next line of its stream.
	split bool
}

func (l *lines) rest() []byte { return l.part[l.used:] }

// next moves to the next part, and reports whether there is one.
func (l *lines) next() bool {
	for l.err == nil {
		part, err := l.text.ReadSlice('\n')
		whole := !errors.Is(err, bufio.ErrBufferFull)
		if whole {
			l.err = err
		}
		if !l.within {
			content, wrapping := unwrap(part, whole)
			if whole && l.wrapping.split && wrapping.stderr != l.wrapping.stderr {
				continue // one of the apiserver's own messages, between the parts of an event
			}
			part, l.wrapping = content, wrapping
		}
		if l.within = !whole; whole && l.wrapping.split {
			part = bytes.TrimRight(part, "\r\n")
		}
		if len(part) > 0 {
			l.part, l.used, l.starts, l.ends = part, 0, l.ends, whole && !l.wrapping.split
			return true
		}
	}
	l.part, l.used = nil, 0
	return false
}

func (l *lines) skipLine() {
	for more := true; more && !l.ends; {
		more = l.next()
	}
	l.used = len(l.part)
}

// unwrap returns what a line of a container's log holds, and any other line as it is.
func unwrap(line []byte, whole bool) (content []byte, _ wrapping) {
	if whole && bytes.HasPrefix(line, []byte(`{"log":"`)) && gjson.ValidBytes(line) {
		fields := gjson.GetManyBytes(line, "log", "stream")
		content = []byte(fields[0].Str)
		return content, wrapping{stderr: fields[1].Str == "stderr", split: len(content) >= dockerPartSize && !bytes.HasSuffix(content, []byte("\n"))}
	}
	// CRI has "TIME STREAM TAG ", where the tag P marks a part of a line and F its end.
	const timeSize, markSize = len("2006-01-02T15:04:05.999999999+07:00"), len(" stdout F ")
	if i := bytes.IndexByte(line[:min(len(line), timeSize+1)], ' '); i > 0 && len(line) >= i+markSize {
		switch mark := line[i : i+markSize]; string(mark) {
		case " stdout F ", " stdout P ", " stderr F ", " stderr P ":
			return line[i+markSize:], wrapping{stderr: bytes.HasPrefix(mark, []byte(" stderr")), split: bytes.HasSuffix(mark, []byte("P "))}
		}
	}
	return line, wrapping{}
}

// Read returns the rest of the line, and those after it that are indented or close a bracket, as the
// later lines of JSON do. So a line that was cut short never takes the next one with it.
func (l *lines) Read(p []byte) (int, error) {
	if len(l.rest()) == 0 && !l.next() {
		return 0, io.EOF
	}
	if l.starts && l.used == 0 && bytes.IndexByte([]byte(" \t\r\n]}"), l.part[0]) < 0 {
		return 0, io.EOF
	}
	n := copy(p, l.rest())
	l.used += n
	return n, nil
}
