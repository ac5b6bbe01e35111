package load

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/watch"
)

// The numbers of protobuf fields, from an event down to its version.
const (
	eventType, eventObject   protowire.Number = 1, 2
	extensionRaw, unknownRaw protowire.Number = 1, 2
	objectMetadata           protowire.Number = 1
	metaVersion              protowire.Number = 6
)

var protobufMagic = []byte("k8s\x00")

// An Event is what a watcher needs to count its events and to resume.
type Event struct {
	Version  string
	Modified bool
}

// ReadEvents passes on protobuf events until they end, and returns nil if they end
// cleanly. It decodes no objects, so that hundreds of watchers cost the machine little.
func ReadEvents(events io.Reader, each func(Event)) error {
	frames := bufio.NewReaderSize(events, 16<<10)
	var header [4]byte
	var frame []byte
	for {
		if _, err := io.ReadFull(frames, header[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		size := int(binary.BigEndian.Uint32(header[:]))
		frame = slices.Grow(frame[:0], size)[:size]
		if _, err := io.ReadFull(frames, frame); err != nil {
			return fmt.Errorf("read an event: %w", err)
		}
		event, err := eventOf(frame)
		if err != nil {
			return err
		}
		each(event)
	}
}

func eventOf(frame []byte) (Event, error) {
	kind := watch.EventType(field(frame, eventType))
	object := field(bytes.TrimPrefix(field(field(frame, eventObject), extensionRaw), protobufMagic), unknownRaw)
	event := Event{Version: string(field(field(object, objectMetadata), metaVersion)), Modified: kind == watch.Modified}
	if kind == watch.Error || event.Version == "" {
		return Event{}, fmt.Errorf("the watch sent an event of type %q with %.200q", kind, object)
	}
	return event, nil
}

// field returns the first string or message with that number, and nil if there is none.
func field(message []byte, number protowire.Number) []byte {
	for len(message) > 0 {
		found, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return nil
		}
		if found == number && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(found):])
			return value
		}
		message = message[size:]
	}
	return nil
}
