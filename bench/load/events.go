package load

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

const stampAnnotation = "example.com/checked"

// The numbers of protobuf fields, from an event down to an annotation.
const (
	eventType, eventObject         protowire.Number = 1, 2
	extensionRaw, unknownRaw       protowire.Number = 1, 2
	objectMetadata                 protowire.Number = 1
	metaVersion, metaAnnotations   protowire.Number = 6, 12
	annotationKey, annotationValue protowire.Number = 1, 2
)

var protobufMagic = []byte("k8s\x00")

// A Stamp names a change of an object by when it was due, in nanoseconds.
type Stamp int64

// StampOf returns the stamp of a change that is due at that time.
func StampOf(due time.Time) Stamp { return Stamp(due.UnixNano()) }

// Due returns when the change was due.
func (s Stamp) Due() time.Time { return time.Unix(0, int64(s)) }

// Patch returns the write that puts s on the object at path.
func (s Stamp) Patch(path string) Write {
	return Write{
		Method: http.MethodPatch, Path: path, ContentType: string(types.MergePatchType),
		Body: fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, stampAnnotation, s),
	}
}

// An Event is what a watcher needs to check its events and to resume.
type Event struct {
	Version string
	Stamp   Stamp // zero unless it is the modification of a stamped object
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
	meta := field(object, objectMetadata)
	event := Event{Version: string(field(meta, metaVersion))}
	if kind == watch.Error || event.Version == "" {
		return Event{}, fmt.Errorf("the watch sent an event of type %q with %.200q", kind, object)
	}
	for annotation := range repeated(meta, metaAnnotations) {
		if kind == watch.Modified && string(field(annotation, annotationKey)) == stampAnnotation {
			stamp, err := strconv.ParseInt(string(field(annotation, annotationValue)), 10, 64)
			return Event{event.Version, Stamp(stamp)}, err
		}
	}
	return event, nil
}

// field returns nil for one that is absent.
func field(message []byte, number protowire.Number) []byte {
	for value := range repeated(message, number) {
		return value
	}
	return nil
}

// repeated yields the strings or messages of a field, as far as message is well formed.
func repeated(message []byte, number protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(message) > 0 {
			found, kind, size := protowire.ConsumeField(message)
			if size < 0 {
				return
			}
			if found == number && kind == protowire.BytesType {
				if value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(found):]); !yield(value) {
					return
				}
			}
			message = message[size:]
		}
	}
}
