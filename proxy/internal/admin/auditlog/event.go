package auditlog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"net/netip"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"k8s.io/apiserver/pkg/authentication/user"
)

const (
	// maxDepth is that of wrappers within wrappers.
	maxDepth = 8
	// maxOthers is how many records may come before the first event.
	maxOthers = 100_000
	// maxRemembered bounds the bytes of the values that are decoded once and then shared.
	maxRemembered = 16 << 20
	// maxURISize and maxAgentSize keep what is held small. A longer URI loses its query.
	maxURISize, maxAgentSize, maxUserSize = 8 << 10, 1 << 10, 64 << 10
)

var (
	lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	seed    = maphash.MakeSeed()
)

type stage uint8

const (
	received stage = iota
	started
	complete

	stages = iota
)

// An event is one stage of a request.
type event struct {
	Request
	id      requestID
	stage   stage
	written time.Time
	staged  bool
}

func (e *event) longRunning() bool {
	path, _, _ := strings.Cut(e.URI, "?")
	switch path[strings.LastIndexByte(path, '/')+1:] {
	case "attach", "exec", "log", "portforward":
		return true
	}
	return e.Verb == "watch" || strings.Contains(path, "/proxy")
}

// A decoder finds events in JSON, however they are wrapped.
type decoder struct {
	each           func(*event) error
	events, others int
	// badTime says why a record was last taken for no event, if its time was the cause.
	badTime error

	users      map[string]*user.DefaultInfo
	words      map[string]string
	remembered int
	scratch    []byte
	inner      [maxDepth]struct {
		json jsontext.Decoder
		text []byte
	}
}

func newDecoder(each func(*event) error) *decoder {
	return &decoder{each: each, users: map[string]*user.DefaultInfo{}, words: map[string]string{}}
}

// record reads one value, which may be an event or hold some.
func (d *decoder) record(in *jsontext.Decoder, depth int) error {
	before := d.events + d.others
	var err error
	switch kind := in.PeekKind(); {
	case depth == maxDepth:
		err = in.SkipValue()
	case kind == '{':
		var wraps bool
		if wraps, err = d.object(in, depth); wraps {
			return err
		}
	case kind == '[':
		for _, err = in.ReadToken(); err == nil && in.PeekKind() != ']'; {
			err = d.record(in, depth+1)
		}
		if err == nil {
			_, err = in.ReadToken()
		}
		return err
	case kind == '"' && depth > 0:
		err = d.quoted(in, depth)
	default:
		err = in.SkipValue()
	}
	if err == nil && d.events+d.others == before {
		if d.others++; d.events == 0 && d.others > maxOthers {
			return cmp.Or(d.badTime, errNoEvent)
		}
	}
	return err
}

// quoted reads JSON within a string. Any other text there is another log's line.
func (d *decoder) quoted(in *jsontext.Decoder, depth int) error {
	raw, err := in.ReadValue()
	if err != nil {
		return err
	}
	inner := &d.inner[depth]
	inner.text, _ = jsontext.AppendUnquote(inner.text[:0], raw) // it mends invalid UTF-8
	inner.json.Reset(bytes.NewBuffer(inner.text), lenient...)
	if inner.json.PeekKind() != '{' {
		return nil
	}
	if err := d.record(&inner.json, depth+1); !errors.As(err, new(*jsontext.SyntacticError)) {
		return err
	}
	return nil
}

// object reports whether it was a wrapper. The capitalized names are the columns of Azure's table AKSAudit.
func (d *decoder) object(in *jsontext.Decoder, depth int) (wraps bool, _ error) {
	var e event
	_, err := in.ReadToken()
	for err == nil && in.PeekKind() != '}' {
		var name jsontext.Value
		if name, err = in.ReadValue(); err != nil {
			break
		}
		switch string(name[1 : len(name)-1]) {
		case "items", "events", "logEvents", "records", "properties", "message", "@message", "log", "log_s":
			wraps, err = true, d.record(in, depth+1)
		case "auditID", "AuditId":
			var id []byte
			id, err = d.text(in)
			e.id.audit = maphash.Bytes(seed, id)
		case "stage", "Stage":
			err = d.stage(in, &e)
		case "requestURI", "RequestUri":
			var uri []byte
			if uri, err = d.text(in); len(uri) > maxURISize {
				uri, _, _ = bytes.Cut(uri[:maxURISize], []byte("?"))
			}
			e.URI = string(uri)
		case "verb", "Verb":
			e.Verb, err = d.word(in)
		case "userAgent", "UserAgent":
			e.UserAgent, err = d.word(in)
		case "user", "User":
			e.User, err = d.user(in)
		case "impersonatedUser":
			var as *user.DefaultInfo
			if as, err = d.user(in); as != nil {
				e.Impersonated = as.Name
			}
		case "sourceIPs", "SourceIps":
			var raw []byte
			raw, err = d.value(in)
			e.Source, _ = netip.ParseAddr(gjson.GetBytes(raw, "0").Str)
		case "responseStatus", "ResponseStatus":
			var raw []byte
			raw, err = d.value(in)
			e.Code = int(gjson.GetBytes(raw, "code").Int())
		case "requestReceivedTimestamp", "RequestReceivedTime":
			e.Arrived, err = d.time(in)
		case "stageTimestamp", "StageReceivedTime":
			e.written, err = d.time(in)
		default:
			err = in.SkipValue()
		}
	}
	if err == nil {
		_, err = in.ReadToken()
	}
	if err != nil || !e.staged || e.Arrived.IsZero() || !strings.HasPrefix(e.URI, "/") {
		return wraps, err
	}
	d.events++
	e.id.arrived, e.written = e.Arrived.UnixNano(), cmp.Or(e.written, e.Arrived)
	return wraps, d.each(&e)
}

// text returns a string's bytes until the next call, and none for another kind of value.
func (d *decoder) text(in *jsontext.Decoder) ([]byte, error) {
	if in.PeekKind() != '"' {
		return nil, in.SkipValue()
	}
	raw, err := in.ReadValue()
	if err != nil {
		return nil, err
	}
	d.scratch, _ = jsontext.AppendUnquote(d.scratch[:0], raw) // it mends invalid UTF-8
	return d.scratch, nil
}

func (d *decoder) word(in *jsontext.Decoder) (string, error) {
	text, err := d.text(in)
	text = text[:min(len(text), maxAgentSize)]
	word, known := d.words[string(text)]
	if !known {
		d.makeRoom(len(text))
		word = string(text)
		d.words[word] = word
	}
	return word, err
}

func (d *decoder) makeRoom(size int) {
	const perEntry = 256
	if d.remembered += size + perEntry; d.remembered > maxRemembered {
		clear(d.users)
		clear(d.words)
		d.remembered = 0
	}
}

func (d *decoder) stage(in *jsontext.Decoder, e *event) error {
	name, err := d.text(in)
	switch string(name) {
	case "RequestReceived":
		e.stage, e.staged = received, true
	case "ResponseStarted":
		e.stage, e.staged = started, true
	case "ResponseComplete", "Panic":
		e.stage, e.staged = complete, true
	}
	return err
}

// time returns zero for what is none, or is beyond what nanoseconds can count.
func (d *decoder) time(in *jsontext.Decoder) (t time.Time, _ error) {
	text, err := d.text(in)
	if t.UnmarshalText(text) != nil || t.Year() < 2000 || t.Year() > 2200 {
		d.badTime = fmt.Errorf("an event has the time %.40q; want one such as 2026-03-01T12:00:00.000000Z", text)
		return time.Time{}, err
	}
	return t.UTC(), err
}

// value returns JSON that is given as it is or within a string, until the next call.
func (d *decoder) value(in *jsontext.Decoder) ([]byte, error) {
	if in.PeekKind() == '"' {
		return d.text(in)
	}
	return in.ReadValue()
}

// user returns nil for what is none.
func (d *decoder) user(in *jsontext.Decoder) (*user.DefaultInfo, error) {
	raw, err := d.value(in)
	if known := d.users[string(raw)]; known != nil || err != nil {
		return known, err
	}
	if len(raw) > maxUserSize {
		return nil, fmt.Errorf("an event's user is larger than %d KiB", maxUserSize>>10)
	}
	var logged struct {
		Username string              `json:"username"`
		Groups   []string            `json:"groups"`
		Extra    map[string][]string `json:"extra"`
	}
	var found *user.DefaultInfo
	if json.Unmarshal(raw, &logged, lenient...) == nil {
		found = &user.DefaultInfo{Name: logged.Username, Groups: logged.Groups, Extra: logged.Extra}
		d.makeRoom(2 * len(raw))
		d.users[string(raw)] = found
	}
	return found, nil
}
