package auditlog

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// bufferSize holds any line of Docker's, however it is escaped.
	bufferSize = 128 << 10
	// maxValueSize bounds one string. An event may be larger, since its objects are not kept.
	maxValueSize = 16 << 20
)

var (
	errTooLarge = fmt.Errorf("a value is larger than %d MiB", maxValueSize>>20)

	gzipMagic = []byte{0x1f, 0x8b}
)

// decode passes each event of a file on, and notes what it skipped.
func (c *Contents) decode(file File, each func(*event) error) error {
	text, err := textOf(file)
	if err != nil {
		return err
	}
	head, err := text.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	head = bytes.Clone(head)
	s := &scanner{lines: lines{text: text, ends: true}, decoder: decoder{each: each}}
	if err := s.scan(); err != nil {
		return err
	}
	// A file that was just rotated may have nothing, or the start of one line.
	if s.events == 0 {
		if err := cmp.Or(s.badTime, otherFormat(head)); err != nil || s.others > 0 {
			return cmp.Or(err, errNoEvent)
		}
	}
	switch err := s.lines.err; {
	case errors.Is(err, io.ErrUnexpectedEOF):
		c.Gaps = append(c.Gaps, file.Name+" is cut short, so its end is missing.")
	case !errors.Is(err, io.EOF):
		return err
	}
	if c.Damaged += s.damaged; s.damaged > 0 {
		c.Gaps = append(c.Gaps, fmt.Sprintf("Events skipped in %s, for being cut short or damaged: %d.", file.Name, s.damaged))
	}
	if s.others > 0 {
		c.Gaps = append(c.Gaps, fmt.Sprintf("Records skipped in %s, for being no audit events: %d.", file.Name, s.others))
	}
	return nil
}

func textOf(file io.Reader) (*bufio.Reader, error) {
	raw := bufio.NewReader(file)
	magic, err := raw.Peek(len(gzipMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if file = raw; bytes.Equal(magic, gzipMagic) {
		if file, err = gzip.NewReader(raw); err != nil {
			return nil, err
		}
	}
	return bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), bufferSize), nil
}

// A scanner finds the JSON objects in text. Whatever stands between them, such as a prefix of each
// line or the brackets of an array, is passed over.
type scanner struct {
	decoder
	lines lines
	json  jsontext.Decoder
	// given is how much of the present object json has read.
	given int64
}

func (s *scanner) scan() error {
	for l := &s.lines; len(l.rest()) > 0 || l.next(); {
		i := objectIn(l.rest())
		if i < 0 {
			if l.starts && l.used == 0 && len(bytes.Trim(l.part, " \t\r\n[],")) > 0 {
				s.others++
			}
			l.used = len(l.part)
			continue
		}
		l.used, l.starts, s.given = l.used+i, false, 0
		s.json.Reset(s, lenient...)
		switch err := s.record(&s.json, 0); {
		case err == nil:
			l.used -= min(len(s.json.UnreadBuffer()), l.used)
		case !errors.As(err, new(*jsontext.SyntacticError)):
			return err
		case l.starts && l.used == 0: // it ended with its line
			s.damaged++
		default:
			s.damaged++
			l.skipLine()
		}
	}
	return nil
}

// objectIn returns where the first JSON object may start, or -1.
func objectIn(text []byte) int {
	for from := 0; ; {
		i := bytes.IndexByte(text[from:], '{')
		if i < 0 {
			return -1
		}
		from += i + 1
		if next := bytes.TrimLeft(text[from:], " \t\r\n"); len(next) == 0 || next[0] == '"' {
			return from - 1
		}
	}
}

// Read is for json, and fails once that holds too much that it has not used.
func (s *scanner) Read(p []byte) (int, error) {
	if s.given-s.json.InputOffset() > maxValueSize {
		return 0, errTooLarge
	}
	n, err := s.lines.Read(p)
	s.given += int64(n)
	return n, err
}
