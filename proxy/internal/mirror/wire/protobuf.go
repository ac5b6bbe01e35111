package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// The numbers of fields, which Kubernetes never changes.
const (
	unknownType, unknownRaw                          protowire.Number = 1, 2
	listMetadata, listItem                           protowire.Number = 1, 2
	eventType, eventObject, extensionRaw             protowire.Number = 1, 2, 1
	objectMetadata, podSpec, podStatus               protowire.Number = 1, 2, 3
	metaName, metaNamespace, metaRevision, metaLabel protowire.Number = 1, 3, 6, 11
	specNode, statusPhase, entryKey, entryValue      protowire.Number = 10, 1, 1, 2
)

const (
	// magic starts an object that stands alone, and unknownEnd is its two empty last fields.
	magic, unknownEnd = "k8s\x00", "\x1a\x00\x22\x00"
	// largestMessage is client-go's limit for an event.
	largestMessage = 16 << 20
)

// eachField shows a message's fields: whole, and the content of those that have a length.
func eachField(message []byte, visit func(number protowire.Number, content, whole []byte)) error {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			return protowire.ParseError(size)
		}
		var content []byte
		if kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(message)
			content, _ = protowire.ConsumeBytes(message[tagSize:])
		}
		visit(number, content, message[:size])
		message = message[size:]
	}
	return nil
}

func textField(message []byte, wanted protowire.Number) (text string, _ error) {
	err := eachField(message, func(number protowire.Number, content, _ []byte) {
		if number == wanted {
			text = string(content)
		}
	})
	return text, err
}

func (k *Kind) scanProtobuf(o *Object, id *identity) error {
	var metadataErr, specErr, statusErr error
	err := eachField(o.encoded, func(number protowire.Number, content, _ []byte) {
		switch {
		case number == objectMetadata:
			o.metadata, metadataErr = content, scanProtobufMetadata(content, id)
		case number == podSpec && k.IsPod():
			o.Node, specErr = textField(content, specNode)
		case number == podStatus && k.IsPod():
			o.Phase, statusErr = textField(content, statusPhase)
		}
	})
	return errors.Join(err, metadataErr, specErr, statusErr)
}

func scanProtobufMetadata(metadata []byte, id *identity) error {
	id.metadataFields++
	var labelErr error
	err := eachField(metadata, func(number protowire.Number, content, _ []byte) {
		switch number {
		case metaName:
			id.name = string(content)
		case metaNamespace:
			id.namespace = string(content)
		case metaRevision:
			id.revision = string(content)
			id.revisionFields++
		case metaLabel:
			key, err := textField(content, entryKey)
			value, _ := textField(content, entryValue)
			id.addLabel(key, value)
			labelErr = errors.Join(labelErr, err)
		}
	})
	return errors.Join(err, labelErr)
}

func stampProtobuf(o *Object, revision string) []byte {
	return replaceField(o.encoded, objectMetadata, replaceField(o.metadata, metaRevision, []byte(revision)))
}

// replaceField takes a message that has been scanned.
func replaceField(message []byte, replaced protowire.Number, content []byte) (out []byte) {
	_ = eachField(message, func(number protowire.Number, _, whole []byte) {
		if number == replaced {
			out = append(appendHeader(out, number, len(content)), content...)
		} else {
			out = append(out, whole...)
		}
	})
	return out
}

func appendHeader(to []byte, number protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(to, number, protowire.BytesType), uint64(size))
}

// fieldSize holds for the numbers up to 15.
func fieldSize(content int) int { return 1 + protowire.SizeBytes(content) }

// readHeader starts a field that must have a length. taken is its size with its content.
func readHeader(from *bufio.Reader) (_ protowire.Number, size, taken int, _ error) {
	tag, err := binary.ReadUvarint(from)
	if err != nil {
		return 0, 0, 0, err
	}
	number, kind := protowire.DecodeTag(tag)
	length, err := binary.ReadUvarint(from)
	if err == nil && (kind != protowire.BytesType || length > 1<<40) {
		err = fmt.Errorf("the list's field %d is not understood", number)
	}
	return number, int(length), protowire.SizeVarint(tag) + protowire.SizeBytes(int(length)), err
}

func readMessage(from io.Reader, size int) ([]byte, error) {
	if size > largestMessage {
		return nil, fmt.Errorf("an object has %d bytes", size)
	}
	message := slices.Grow([]byte(nil), size)[:size] // its capacity is then what it really takes
	if _, err := io.ReadFull(from, message); err != nil {
		return nil, fmt.Errorf("read an object: %w", err)
	}
	return message, nil
}

func readProtobufList(body io.Reader, meta *metav1.ListMeta, each func([]byte) error) (envelope Envelope, _ error) {
	from := bufio.NewReaderSize(body, 64<<10)
	if start, err := readMessage(from, len(magic)); string(start) != magic {
		return envelope, errors.Join(errors.New("the list is not protobuf"), err)
	}
	for {
		number, size, _, err := readHeader(from)
		if err != nil {
			return envelope, err
		}
		if number == unknownRaw {
			return envelope, readProtobufItems(from, size, meta, each)
		}
		content, err := readMessage(from, size)
		if err == nil && number == unknownType {
			var named runtime.TypeMeta
			err = named.Unmarshal(content)
			envelope.Kind = named.Kind
		}
		if err != nil {
			return envelope, err
		}
	}
}

func readProtobufItems(from *bufio.Reader, left int, meta *metav1.ListMeta, each func([]byte) error) error {
	for left > 0 {
		number, size, taken, err := readHeader(from)
		if err != nil {
			return err
		}
		left -= taken
		content, err := readMessage(from, size)
		switch {
		case err != nil:
		case number == listMetadata:
			err = meta.Unmarshal(content)
		case number == listItem:
			err = each(content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func protobufEvents(from *bufio.Reader) func() (watch.EventType, []byte, error) {
	return func() (watch.EventType, []byte, error) {
		var size uint32
		if err := binary.Read(from, binary.BigEndian, &size); err != nil {
			return "", nil, err
		}
		frame, err := readMessage(from, int(size))
		if err != nil {
			return "", nil, err
		}
		var event metav1.WatchEvent
		if err := event.Unmarshal(frame); err != nil {
			return "", nil, err
		}
		var object runtime.Unknown
		err = object.Unmarshal(bytes.TrimPrefix(event.Object.Raw, []byte(magic)))
		return watch.EventType(event.Type), object.Raw, err
	}
}
