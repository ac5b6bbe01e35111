package meter

import (
	"bytes"
	"encoding/binary"
	"strings"
)

// A replayScanner finds the end of a watch's replay: the first event that is
// not ADDED, which for a streaming list is its closing bookmark. It looks only
// at where events start, so nothing inside an object can fool it.
type replayScanner interface {
	// ended takes the stream's next bytes.
	ended([]byte) bool
}

// scannerFor returns nil for an encoding that it cannot follow.
func scannerFor(contentType string) replayScanner {
	switch {
	case strings.HasPrefix(contentType, "application/json"):
		return new(jsonScanner)
	case strings.HasPrefix(contentType, "application/vnd.kubernetes.protobuf"):
		return new(protobufScanner)
	default:
		return nil
	}
}

// A jsonScanner reads events that each start a line.
type jsonScanner struct {
	head    []byte
	midLine bool
}

const jsonEventStart = `{"type":"`

func (s *jsonScanner) ended(p []byte) bool {
	for len(p) > 0 {
		line, rest, complete := bytes.Cut(p, []byte("\n"))
		if !s.midLine {
			s.head = append(s.head, line[:min(len(line), len(jsonEventStart)+1-len(s.head))]...)
			s.midLine = len(s.head) > len(jsonEventStart)
			if s.midLine &&
				string(s.head[:len(jsonEventStart)]) == jsonEventStart && s.head[len(jsonEventStart)] != 'A' {
				return true
			}
		}
		if complete {
			s.head, s.midLine = s.head[:0], false
		}
		p = rest
	}
	return false
}

// A protobufScanner reads frames of a 4-byte length and an event, whose first
// field is its type: a tag, a length and the name.
type protobufScanner struct {
	head []byte
	skip int64
}

const protobufHeadSize = 4 + 3

func (s *protobufScanner) ended(p []byte) bool {
	for len(p) > 0 {
		if s.skip > 0 {
			n := min(s.skip, int64(len(p)))
			s.skip, p = s.skip-n, p[n:]
			continue
		}
		n := min(len(p), protobufHeadSize-len(s.head))
		s.head, p = append(s.head, p[:n]...), p[n:]
		if len(s.head) == protobufHeadSize {
			if s.head[protobufHeadSize-1] != 'A' {
				return true
			}
			s.skip, s.head = int64(binary.BigEndian.Uint32(s.head))-3, s.head[:0]
		}
	}
	return false
}
