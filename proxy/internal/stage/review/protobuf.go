package review

import (
	"reflect"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A message has the fields that a protobuf message may hold. Kubernetes' decoder skips
// any others silently, though a newer apiserver may heed them.
type message map[protowire.Number]field

type field struct {
	wireType protowire.Type
	repeated bool
	// inner is nil unless it holds a message.
	inner message
	// mustBeEmpty marks a field that the decoder ignores today.
	mustBeEmpty bool
}

// protobufMagic precedes the envelope.
const protobufMagic = "k8s\x00"

// envelopeOf describes how a review of type T travels.
func envelopeOf[T any]() message {
	const raw, contentEncoding = 2, 3
	envelope := messageOf(reflect.TypeFor[runtime.Unknown]())
	envelope[raw] = field{wireType: protowire.BytesType, inner: messageOf(reflect.TypeFor[T]())}
	envelope[contentEncoding] = field{wireType: protowire.BytesType, mustBeEmpty: true}
	return envelope
}

// messageOf reads a struct's tags, so that it follows the library's version.
func messageOf(t reflect.Type) message {
	if t == reflect.TypeFor[metav1.Time]() {
		t = reflect.TypeFor[metav1.Timestamp]()
	}
	m := message{}
	for member := range t.Fields() {
		_, tag, _ := strings.Cut(member.Tag.Get("protobuf"), ",")
		tag, _, _ = strings.Cut(tag, ",")
		if number, err := strconv.Atoi(tag); err == nil {
			m[protowire.Number(number)] = fieldOf(member.Type)
		}
	}
	return m
}

func fieldOf(t reflect.Type) field {
	f := field{wireType: protowire.BytesType}
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return fieldOf(t.Elem())
	case kind == reflect.String, t == reflect.TypeFor[[]byte](), t == reflect.TypeFor[metav1.FieldsV1]():
	case kind == reflect.Struct:
		f.inner = messageOf(t)
	case kind == reflect.Slice:
		f = fieldOf(t.Elem())
		f.repeated = true
	case kind == reflect.Map:
		value := fieldOf(t.Elem())
		if value.repeated { // a list has to travel in a message of its own
			value = field{wireType: protowire.BytesType, inner: message{1: value}}
		}
		f.repeated, f.inner = true, message{1: fieldOf(t.Key()), 2: value}
	default:
		f.wireType = protowire.VarintType
	}
	return f
}

// check returns why data may say more than a decoded m does. Fields may be left out, and
// come in any order.
func (m message) check(data []byte) bypassReason {
	var seen uint64 // a review numbers its fields far below 64
	for len(data) > 0 {
		number, wireType, tagSize := protowire.ConsumeTag(data)
		if tagSize < 0 {
			return malformed
		}
		size := protowire.ConsumeFieldValue(number, wireType, data[tagSize:])
		f, known := m[number]
		bit := uint64(1) << min(number, 63)
		switch {
		case size < 0, known && wireType != f.wireType:
			return malformed
		case !known, !f.repeated && seen&bit != 0:
			return unknownField
		case f.inner != nil, f.mustBeEmpty:
			value, _ := protowire.ConsumeBytes(data[tagSize:])
			if f.mustBeEmpty && len(value) > 0 {
				return otherEncoding
			}
			if why := f.inner.check(value); why != understood {
				return why
			}
		}
		seen, data = seen|bit, data[tagSize+size:]
	}
	return understood
}
