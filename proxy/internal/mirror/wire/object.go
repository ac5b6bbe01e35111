// Package wire reads and writes collections as an apiserver encodes them. An object stays
// the bytes that came, so that no field is lost however new the apiserver is, and only what
// selects it is decoded.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"iter"
	"strconv"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/watch"
)

// An Encoding is one in which objects are kept.
type Encoding uint8

// The encodings.
const (
	JSON Encoding = iota
	Protobuf
)

func (e Encoding) String() string { return [...]string{"json", "protobuf"}[e] }

// MediaType returns its name in Accept and Content-Type.
func (e Encoding) MediaType() string {
	return [...]string{"application/json", "application/vnd.kubernetes.protobuf"}[e]
}

// A Kind is one version of a resource, in one encoding.
type Kind struct {
	Encoding         Encoding
	APIVersion, Name string
	Namespaced       bool
	// Envelope is how the apiserver wraps a list of it.
	Envelope Envelope
}

// An Envelope is what a list has around its items.
type Envelope struct {
	Kind string
	// Sorted says that its JSON keys are in alphabetical order, as for custom resources.
	Sorted bool
}

// IsPod reports whether its objects have a Node and a Phase.
func (k *Kind) IsPod() bool { return k.APIVersion == "v1" && k.Name == "Pod" }

// An Object is one revision of an object. It never changes.
type Object struct {
	// The first three are all that a whole LIST reads, and share a cache line.

	// encoded is as in a list.
	encoded []byte
	// Serial tells it from every other Object of this process, without keeping it alive.
	Serial uint64
	// KeyHash is the same for all its revisions.
	KeyHash uint32
	// typed says that encoded names its own kind, which built-in kinds do not in a list.
	typed bool

	// Key is "namespace/name", or the name. Its order is etcd's.
	Key         string
	Revision    int64
	Node, Phase string
	Labels      Labels
	// metadata is a part of encoded.
	metadata []byte
}

// An Event is one change. The Object of a bookmark has only a Revision.
type Event struct {
	Type   watch.EventType
	Object *Object
}

// identity is what the metadata of either encoding gives.
type identity struct {
	namespace, name, revision string
	labels                    strings.Builder
	// How often each was seen. With two of either, At could replace another revision than is read.
	metadataFields, revisionFields int
}

var (
	serials atomic.Uint64
	keySeed = maphash.MakeSeed()
)

var errRepeatedField = errors.New("an object has its metadata or its resourceVersion twice")

// decode takes encoded over.
func (k *Kind) decode(encoded []byte) (*Object, error) {
	o := &Object{Serial: serials.Add(1), encoded: encoded}
	var id identity
	if k.Encoding == JSON {
		k.scanJSON(o, &id)
	} else if err := k.scanProtobuf(o, &id); err != nil {
		return nil, err
	}
	if id.metadataFields > 1 || id.revisionFields > 1 {
		return nil, errRepeatedField
	}
	o.Key, o.Labels = id.name, Labels(strings.Clone(id.labels.String()))
	if id.namespace != "" {
		o.Key = id.namespace + "/" + id.name
	}
	o.KeyHash = uint32(maphash.String(keySeed, o.Key))
	var err error
	o.Revision, err = parseRevision(id.revision)
	return o, err
}

func parseRevision(text string) (int64, error) {
	revision, err := strconv.ParseInt(text, 10, 64)
	if err != nil || revision <= 0 {
		return 0, fmt.Errorf("the resourceVersion %.40q is not a revision of etcd", text)
	}
	return revision, nil
}

// At returns o as it is sent when it goes away at revision.
func (k *Kind) At(o *Object, revision int64) *Object {
	stamp := stampJSON
	if k.Encoding == Protobuf {
		stamp = stampProtobuf
	}
	stamped, _ := k.decode(stamp(o, strconv.FormatInt(revision, 10))) // o has been through it
	return stamped
}

// Namespace is empty for an object of the cluster.
func (o *Object) Namespace() string { return o.Key[:max(strings.IndexByte(o.Key, '/'), 0)] }

// Name returns the object's name.
func (o *Object) Name() string { return o.Key[strings.IndexByte(o.Key, '/')+1:] }

// Same reports whether both are the same bytes.
func (o *Object) Same(other *Object) bool { return bytes.Equal(o.encoded, other.encoded) }

// Memory returns about how many bytes it keeps alive, its place in a tree included.
func (o *Object) Memory() int64 {
	const fixed = 224
	return int64(fixed + cap(o.encoded) + len(o.Key) + len(o.Node) + len(o.Labels))
}

// Labels are an object's keys and values in turn, each ended by a zero byte, which none
// may contain. A map would take several times the memory.
type Labels string

func (id *identity) addLabel(key, value string) {
	for _, part := range [...]string{key, value} {
		id.labels.WriteString(part)
		id.labels.WriteByte(0)
	}
}

// All yields each key and its value.
func (l Labels) All() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for rest := string(l); rest != ""; {
			var key, value string
			key, rest, _ = strings.Cut(rest, "\x00")
			if value, rest, _ = strings.Cut(rest, "\x00"); !yield(key, value) {
				return
			}
		}
	}
}

// Lookup implements labels.Labels.
func (l Labels) Lookup(label string) (value string, found bool) {
	for key, value := range l.All() {
		if key == label {
			return value, true
		}
	}
	return "", false
}

// Has implements labels.Labels.
func (l Labels) Has(label string) bool {
	_, found := l.Lookup(label)
	return found
}

// Get implements labels.Labels.
func (l Labels) Get(label string) string {
	value, _ := l.Lookup(label)
	return value
}
