package auditlog

import (
	"encoding/binary"
	"time"
)

// keySize is the start of a record that names its request. That includes the time, since a client
// may choose its audit ID and use it again.
const keySize = 16

type stage uint8

const (
	noStage stage = iota
	received
	started
	complete
)

// The texts of an event. The user is JSON.
const (
	verbText = iota
	uriText
	agentText
	userText
	impersonatedText
	sourceText

	texts = iota
)

// An event is one stage of a request.
type event struct {
	arrived, written time.Time
	auditID          uint64
	stage            stage
	code             int
	waited           time.Duration
	texts            [texts][]byte
}

// reset keeps the room of the texts.
func (e *event) reset() {
	*e = event{texts: e.texts}
	for i, text := range e.texts {
		e.texts[i] = text[:0]
	}
}

// appendRecord encodes an event so that bytes sort by arrival, then by request, and then by stage.
func (e *event) appendRecord(record []byte) []byte {
	record = binary.BigEndian.AppendUint64(record, uint64(e.arrived.UnixNano()))
	record = binary.BigEndian.AppendUint64(record, e.auditID)
	for _, number := range []int64{int64(e.stage), int64(e.written.Sub(e.arrived)), int64(e.code), int64(e.waited)} {
		record = binary.AppendVarint(record, number)
	}
	for _, text := range e.texts {
		record = append(binary.AppendVarint(record, int64(len(text))), text...)
	}
	return record
}

// eventOf decodes a record, whose memory it shares.
func eventOf(record []byte) (e event) {
	e.arrived, e.auditID = time.Unix(0, int64(binary.BigEndian.Uint64(record))).UTC(), binary.BigEndian.Uint64(record[8:])
	record = record[keySize:]
	next := func() int64 {
		number, size := binary.Varint(record)
		record = record[size:]
		return number
	}
	e.stage, e.written, e.code, e.waited = stage(next()), e.arrived.Add(time.Duration(next())), int(next()), time.Duration(next())
	for i := range e.texts {
		size := next()
		e.texts[i], record = record[:size], record[size:]
	}
	return e
}
