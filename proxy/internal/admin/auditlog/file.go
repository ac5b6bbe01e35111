package auditlog

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	bufferSize = 64 << 10
	// maxValueSize bounds one string. An event may be larger, since its objects are not kept.
	maxValueSize = 16 << 20
	// maxDamaged is how many lines of a file may be skipped.
	maxDamaged = 100

	wanted = "want audit.k8s.io/v1 events in JSON, as lines, as EventLists, or as EKS or AKS exports them"
)

var (
	errNoEvent  = errors.New("there is no audit event; " + wanted)
	errNotJSON  = errors.New("this is not JSON; " + wanted)
	errTooLarge = fmt.Errorf("a value is larger than %d MiB", maxValueSize>>20)

	gzipMagic = []byte{0x1f, 0x8b}
	// CloudWatch puts a time before each line that it exports to S3.
	stamped = regexp.MustCompile(`^\d{4}-\d\d-\d\dT[\d:.]+Z \{`)
)

// decode passes each event of a file on, and returns what it skipped, in words.
func decode(file File, each func(*event) error) (gaps []string, _ error) {
	text, err := textOf(file)
	if err != nil {
		return nil, err
	}
	d, damaged := newDecoder(each), 0
	for {
		source := &boundedReader{source: text}
		source.json = jsontext.NewDecoder(source, lenient...)
		for err = nil; err == nil; {
			err = d.record(source.json, 0)
		}
		var syntax *jsontext.SyntacticError
		switch {
		case err == io.EOF && d.events == 0 && d.others > 0: //nolint:errorlint // it is returned bare
			return nil, cmp.Or(d.badTime, errNoEvent)
		case err == io.EOF && d.events == 0 && damaged > 0: //nolint:errorlint // likewise
			return nil, errNotJSON
		case err == io.EOF: //nolint:errorlint // likewise
			return d.skipped(file.Name, damaged, gaps), nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return d.skipped(file.Name, damaged, append(gaps, file.Name+" is cut short, so its last event is skipped.")), nil
		case !errors.As(err, &syntax):
			return nil, err
		case d.events == 0 && damaged > 0: // the first line may be the end of one
			return nil, errNotJSON
		case damaged == maxDamaged:
			return nil, fmt.Errorf("more than %d lines are not JSON", maxDamaged)
		}
		// A disk that was full leaves part of a line in the middle of a log.
		damaged++
		rest := bufio.NewReader(io.MultiReader(bytes.NewReader(bytes.TrimLeft(source.json.UnreadBuffer(), " \t\r\n")), text))
		if err := skipPast(rest, '\n'); err != nil && d.events == 0 {
			return nil, errNotJSON
		}
		text = rest
	}
}

func (d *decoder) skipped(name string, damaged int, gaps []string) []string {
	if damaged > 0 {
		gaps = append(gaps, fmt.Sprintf("Damaged lines skipped in %s: %d.", name, damaged))
	}
	if d.others > 0 {
		gaps = append(gaps, fmt.Sprintf("Records skipped in %s, for being no audit events: %d.", name, d.others))
	}
	return gaps
}

func textOf(file io.Reader) (io.Reader, error) {
	raw := bufio.NewReaderSize(file, bufferSize)
	if file = raw; bytes.Equal(peek(raw, len(gzipMagic)), gzipMagic) {
		var err error
		if file, err = gzip.NewReader(raw); err != nil {
			return nil, err
		}
	}
	text := bufio.NewReaderSize(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), bufferSize)
	if stamped.Match(peek(text, 40)) {
		return &unstamper{lines: text}, nil
	}
	return text, nil
}

// peek leaves any error to the next read.
func peek(r *bufio.Reader, n int) []byte {
	head, _ := r.Peek(n)
	return head
}

func skipPast(r *bufio.Reader, delimiter byte) error {
	for skipped := 0; skipped < maxValueSize; skipped += r.Size() {
		if _, err := r.ReadSlice(delimiter); !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
	}
	return errTooLarge
}

// An unstamper drops the first word of each line.
type unstamper struct {
	lines  *bufio.Reader
	rest   []byte
	within bool
	err    error
}

func (u *unstamper) Read(p []byte) (int, error) {
	for len(u.rest) == 0 {
		if u.err != nil && !errors.Is(u.err, bufio.ErrBufferFull) {
			return 0, u.err
		}
		if u.rest, u.err = u.lines.ReadSlice('\n'); !u.within {
			_, u.rest, _ = bytes.Cut(u.rest, []byte(" "))
		}
		u.within = u.err != nil
	}
	n := copy(p, u.rest)
	u.rest = u.rest[n:]
	return n, nil
}

// A boundedReader fails once the decoder holds too much that it has not used.
type boundedReader struct {
	source io.Reader
	json   *jsontext.Decoder
	read   int64
}

func (b *boundedReader) Read(p []byte) (int, error) {
	if b.read-b.json.InputOffset() > maxValueSize {
		return 0, errTooLarge
	}
	n, err := b.source.Read(p)
	b.read += int64(n)
	return n, err
}
