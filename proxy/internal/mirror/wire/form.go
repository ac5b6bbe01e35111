package wire

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	metadataAPI, metadataKind = "meta.k8s.io/v1", "PartialObjectMetadata"
	// metadataOpening is the start of such an object in JSON, in a list too.
	metadataOpening = `{"kind":"` + metadataKind + `","apiVersion":"` + metadataAPI + `","metadata":`
)

// A Form writes a kind's objects as one client wants them. Its methods leave errors to
// the bufio.Writer, which keeps the first.
type Form struct {
	Kind         *Kind
	MetadataOnly bool
	// Replay has items written as the events that add them.
	Replay bool

	apiVersion, name string
	// opening is what goes before the content of an object that stands alone.
	opening string
}

// Form returns the whole objects' form, or that of their metadata.
func (k *Kind) Form(metadataOnly bool) Form {
	f := Form{Kind: k, MetadataOnly: metadataOnly, apiVersion: k.APIVersion, name: k.Name}
	if metadataOnly {
		f.apiVersion, f.name = metadataAPI, metadataKind
	}
	if f.opening = jsonOpening(f.apiVersion, f.name); k.Encoding == Protobuf {
		f.opening = protobufOpening(f.apiVersion, f.name)
	}
	return f
}

func protobufOpening(apiVersion, kind string) string {
	named, _ := (&runtime.TypeMeta{APIVersion: apiVersion, Kind: kind}).Marshal() // it cannot fail
	return string(appendHeader([]byte(magic), unknownType, len(named))) + string(named)
}

// ContentType returns that of a list, or of a watch.
func (f Form) ContentType(watching bool) string {
	if watching && f.Kind.Encoding == Protobuf {
		return Protobuf.MediaType() + ";stream=watch"
	}
	return f.Kind.Encoding.MediaType()
}

// Separator goes between two items.
func (f Form) Separator() string {
	if f.Kind.Encoding == JSON && !f.Replay {
		return ","
	}
	return ""
}

// ItemSize returns what o takes in a list, without a separator.
func (f Form) ItemSize(o *Object) int {
	switch {
	case f.Kind.Encoding == Protobuf:
		return fieldSize(f.messageSize(o))
	case f.MetadataOnly:
		return len(metadataOpening) + len(o.metadata) + len("}")
	default:
		return len(o.encoded)
	}
}

// WriteItems writes neighbours in a list or a replay.
func (f Form) WriteItems(w *bufio.Writer, objects []*Object) {
	for i, o := range objects {
		if f.Replay {
			f.WriteEvent(w, Event{watch.Added, o})
			continue
		}
		if i > 0 {
			_, _ = w.WriteString(f.Separator())
		}
		if f.Kind.Encoding == Protobuf {
			_, _ = w.Write(appendHeader(w.AvailableBuffer(), listItem, f.messageSize(o)))
		}
		f.writeContent(w, o)
	}
}

func (f Form) messageSize(o *Object) int {
	if f.MetadataOnly {
		return fieldSize(len(o.metadata))
	}
	return len(o.encoded)
}

func (f Form) writeContent(w *bufio.Writer, o *Object) {
	switch {
	case !f.MetadataOnly:
		_, _ = w.Write(o.encoded)
	case f.Kind.Encoding == Protobuf:
		_, _ = w.Write(appendHeader(w.AvailableBuffer(), objectMetadata, len(o.metadata)))
		_, _ = w.Write(o.metadata)
	default:
		_, _ = w.WriteString(metadataOpening)
		_, _ = w.Write(o.metadata)
		_ = w.WriteByte('}')
	}
}

// Around returns what goes before and after items whose sizes add up to itemBytes.
func (f Form) Around(meta metav1.ListMeta, itemBytes int) (head, tail string) {
	envelope := f.Kind.Envelope
	if f.MetadataOnly {
		envelope = Envelope{Kind: metadataKind + "List"}
	}
	if f.Kind.Encoding == Protobuf {
		encoded, _ := meta.Marshal() // it cannot fail
		start := appendHeader([]byte(protobufOpening(f.apiVersion, envelope.Kind)), unknownRaw, fieldSize(len(encoded))+itemBytes)
		return string(append(appendHeader(start, listMetadata, len(encoded)), encoded...)), unknownEnd
	}
	if envelope.Sorted {
		encoded, _ := json.Marshal(sortedListMeta{meta.Continue, meta.RemainingItemCount, meta.ResourceVersion}) // it cannot fail
		return `{"apiVersion":"` + f.apiVersion + `","items":[`, fmt.Sprintf(`],"kind":"%s","metadata":%s}`+"\n", envelope.Kind, encoded)
	}
	encoded, _ := json.Marshal(&meta) // it cannot fail
	head = fmt.Sprintf(`%s"metadata":%s,"items":`, jsonOpening(f.apiVersion, envelope.Kind), encoded)
	if f.MetadataOnly && itemBytes == 0 {
		return head, "null}\n" // as the apiserver has it
	}
	return head + "[", "]}\n"
}

type sortedListMeta struct {
	Continue           string `json:"continue"`
	RemainingItemCount *int64 `json:"remainingItemCount,omitempty"`
	ResourceVersion    string `json:"resourceVersion"`
}

// WriteEvent writes one frame of a watch.
func (f Form) WriteEvent(w *bufio.Writer, event Event) {
	o := event.Object
	if f.Kind.Encoding == Protobuf {
		object := len(f.opening) + fieldSize(f.messageSize(o)) + len(unknownEnd)
		start := binary.BigEndian.AppendUint32(w.AvailableBuffer(), uint32(fieldSize(len(event.Type))+fieldSize(fieldSize(object))))
		start = append(appendHeader(start, eventType, len(event.Type)), event.Type...)
		start = append(appendHeader(appendHeader(start, eventObject, fieldSize(object)), extensionRaw, object), f.opening...)
		_, _ = w.Write(appendHeader(start, unknownRaw, f.messageSize(o)))
		f.writeContent(w, o)
		_, _ = w.WriteString(unknownEnd)
		return
	}
	_, _ = w.Write(append(append(append(w.AvailableBuffer(), `{"type":"`...), event.Type...), `","object":`...))
	if o.typed || f.MetadataOnly {
		f.writeContent(w, o)
	} else {
		_, _ = w.WriteString(f.opening)
		_, _ = w.Write(o.encoded[len("{"):])
	}
	_, _ = w.WriteString("}\n")
}

// Bookmark returns the event that tells a watcher how far it has come.
func (f Form) Bookmark(revision int64, endsReplay bool) Event {
	meta := metav1.ObjectMeta{ResourceVersion: strconv.FormatInt(revision, 10)}
	if endsReplay {
		meta.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	}
	o := &Object{Revision: revision}
	// Neither can fail.
	if f.Kind.Encoding == Protobuf {
		o.metadata, _ = meta.Marshal()
		o.encoded = append(appendHeader(nil, objectMetadata, len(o.metadata)), o.metadata...)
	} else {
		o.metadata, _ = json.Marshal(&meta)
		o.encoded = fmt.Appendf(nil, `{"metadata":%s}`, o.metadata)
	}
	return Event{watch.Bookmark, o}
}
