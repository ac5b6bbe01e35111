package auditlog

import (
	"bytes"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

const (
	// maxDepth is that of wrappers within wrappers.
	maxDepth = 8
	// These keep a record small. A longer URI loses its query.
	maxURISize, maxWordSize, maxUserSize = 8 << 10, 1 << 10, 64 << 10

	latencyPrefix = "apiserver.latency.k8s.io/"
)

var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

// A decoder finds events in JSON, however they are wrapped.
type decoder struct {
	each                    func(*event) error
	events, damaged, others int
	// badTime says why an event was last taken for damaged, if its time was the cause.
	badTime error

	scratch []byte
	depths  [maxDepth]struct {
		event event
		json  jsontext.Decoder
		text  []byte
	}
}

// record reads one value, which may be an event or hold some.
func (d *decoder) record(in *jsontext.Decoder, depth int) (err error) {
	switch kind := in.PeekKind(); {
	case depth == maxDepth:
	case kind == '{':
		return d.object(in, depth)
	case kind == '"':
		text, err := d.text(in)
		if err != nil {
			return err
		}
		d.depths[depth].text = append(d.depths[depth].text[:0], text...)
		return d.quoted(depth)
	case kind == '[':
		for _, err = in.ReadToken(); err == nil && in.PeekKind() != ']'; {
			err = d.record(in, depth+1)
		}
		if err == nil {
			_, err = in.ReadToken()
		}
		return err
	}
	if err = in.SkipValue(); err == nil {
		d.others++
	}
	return err
}

// quoted reads the JSON in the text of a depth. Any other text there is another log's line.
func (d *decoder) quoted(depth int) error {
	inner := &d.depths[depth]
	start := objectIn(inner.text)
	if start < 0 {
		d.others++
		return nil
	}
	inner.json.Reset(bytes.NewBuffer(inner.text[start:]), lenient...)
	if err := d.record(&inner.json, depth+1); !errors.As(err, new(*jsontext.SyntacticError)) {
		return err
	}
	d.damaged++
	return nil
}

// object reads an event, or a wrapper of some. It never looks within an event's objects, which any
// client can fill with what looks like events.
func (d *decoder) object(in *jsontext.Decoder, depth int) error {
	e := &d.depths[depth].event
	e.reset()
	d.depths[depth].text = d.depths[depth].text[:0]
	var wraps, isMessage bool
	_, err := in.ReadToken()
	for err == nil && in.PeekKind() != '}' {
		var name jsontext.Value
		if name, err = in.ReadValue(); err != nil {
			return err
		}
		switch name = name[1 : len(name)-1]; string(name) {
		case "items", "events", "logEvents", "records", "results", "properties", "message", "@message", "log", "log_s":
			wraps, err = true, d.record(in, depth+1)
		case "field": // Logs Insights gives each column of a row as a field and a value
			var column []byte
			column, err = d.text(in)
			wraps, isMessage = true, string(column) == "@message"
		case "value":
			var text []byte
			text, err = d.text(in)
			d.depths[depth].text = append(d.depths[depth].text[:0], text...)
		default:
			err = d.member(in, name, e)
		}
	}
	if err == nil {
		_, err = in.ReadToken()
	}
	switch {
	case err != nil:
	case isMessage:
		return d.quoted(depth)
	case e.stage != noStage && !e.arrived.IsZero() && !e.written.IsZero() && len(e.texts[uriText]) > 0:
		d.events++
		return d.each(e)
	case e.stage != noStage:
		d.damaged++
	case !wraps:
		d.others++
	}
	return err
}

// member reads one of an event's. The capitalized names are the columns of Azure's table AKSAudit.
func (d *decoder) member(in *jsontext.Decoder, name []byte, e *event) (err error) {
	var value []byte
	keep := func(i int, text []byte, most int) {
		e.texts[i] = append(e.texts[i][:0], text[:min(len(text), most)]...)
	}
	switch string(name) {
	case "auditID", "AuditId":
		value, err = d.text(in)
		digest := fnv.New64a()
		_, _ = digest.Write(value)
		e.auditID = digest.Sum64()
	case "stage", "Stage":
		value, err = d.text(in)
		e.stage = stages[string(value)]
	case "requestURI", "RequestUri":
		if value, err = d.text(in); len(value) > maxURISize {
			value, _, _ = bytes.Cut(value, []byte("?"))
		}
		keep(uriText, value, maxURISize)
	case "verb", "Verb":
		value, err = d.text(in)
		keep(verbText, value, maxWordSize)
	case "userAgent", "UserAgent":
		value, err = d.text(in)
		keep(agentText, value, maxWordSize)
	case "user", "User":
		if value, err = d.value(in); len(value) > maxUserSize {
			return fmt.Errorf("an event's user is larger than %d KiB", maxUserSize>>10)
		}
		keep(userText, value, maxUserSize)
	case "impersonatedUser", "ImpersonatedUser":
		value, err = d.value(in)
		keep(impersonatedText, []byte(gjson.GetBytes(value, "username").Str), maxWordSize)
	case "sourceIPs", "SourceIps":
		value, err = d.value(in)
		keep(sourceText, []byte(gjson.GetBytes(value, "0").Str), maxWordSize)
	case "responseStatus", "ResponseStatus":
		value, err = d.value(in)
		e.code = int(gjson.GetBytes(value, "code").Int())
	case "annotations", "Annotations":
		value, err = d.value(in)
		e.waited = waitedOf(value)
	case "requestReceivedTimestamp", "RequestReceivedTime":
		e.arrived, err = d.time(in)
	case "stageTimestamp", "StageReceivedTime":
		e.written, err = d.time(in)
	default:
		err = in.SkipValue()
	}
	return err
}

var stages = map[string]stage{"RequestReceived": received, "ResponseStarted": started, "ResponseComplete": complete, "Panic": complete}

// waitedOf sums the latencies from before the apiserver began to work on a request.
func waitedOf(annotations []byte) (waited time.Duration) {
	if !bytes.Contains(annotations, []byte(".latency.")) {
		return 0
	}
	for name, value := range gjson.ParseBytes(annotations).ForEach {
		switch name.Str {
		case latencyPrefix + "apf-queue-wait", latencyPrefix + "authentication", latencyPrefix + "authorization":
			latency, _ := time.ParseDuration(value.Str)
			waited += latency
		}
	}
	return waited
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

// time returns zero for what is none, or is beyond what nanoseconds can count.
func (d *decoder) time(in *jsontext.Decoder) (t time.Time, _ error) {
	text, err := d.text(in)
	if err == nil && (t.UnmarshalText(text) != nil || t.Year() < 2000 || t.Year() > 2200) {
		d.badTime = fmt.Errorf("an event has the time %.40q; want one such as 2026-03-01T12:00:00.000000Z", text)
		return time.Time{}, nil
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
