package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// scanJSON clones what it keeps, since gjson's strings are parts of a copy of the whole.
func (k *Kind) scanJSON(o *Object, id *identity) {
	gjson.ParseBytes(o.encoded).ForEach(func(key, value gjson.Result) bool {
		switch {
		case key.Str == "kind":
			o.typed = true
		case key.Str == "metadata":
			o.metadata = o.encoded[value.Index : value.Index+len(value.Raw)]
			scanJSONMetadata(value, id)
		case key.Str == "spec" && k.IsPod():
			o.Node = strings.Clone(value.Get("nodeName").Str)
		case key.Str == "status" && k.IsPod():
			o.Phase = strings.Clone(value.Get("phase").Str)
		}
		return true
	})
}

func scanJSONMetadata(metadata gjson.Result, id *identity) {
	id.metadataFields++
	metadata.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "name":
			id.name = strings.Clone(value.Str)
		case "namespace":
			id.namespace = value.Str
		case "resourceVersion":
			id.revision = value.Str
			id.revisionFields++
		case "labels":
			value.ForEach(func(key, value gjson.Result) bool {
				id.addLabel(key.Str, value.Str)
				return true
			})
		}
		return true
	})
}

func stampJSON(o *Object, revision string) []byte {
	old := gjson.GetBytes(o.encoded, "metadata.resourceVersion")
	return slices.Concat(o.encoded[:old.Index], []byte(`"`+revision+`"`), o.encoded[old.Index+len(old.Raw):])
}

// jsonOpening is how an object of a built-in kind starts when it stands alone.
func jsonOpening(apiVersion, kind string) string {
	return `{"kind":"` + kind + `","apiVersion":"` + apiVersion + `",`
}

// readJSONList uses a reader that is several times as fast as encoding/json's, since an apiserver ends a LIST
// after a minute. It takes what that one takes.
func readJSONList(body io.Reader, meta *metav1.ListMeta, each func([]byte) error) (envelope Envelope, err error) {
	decoder := jsontext.NewDecoder(body, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if start, err := decoder.ReadToken(); start.Kind() != '{' {
		return envelope, errors.Join(errors.New("the list is no JSON object"), err)
	}
	for first := true; err == nil && decoder.PeekKind() != '}'; first = false {
		var key jsontext.Token
		if key, err = decoder.ReadToken(); err != nil {
			return envelope, err
		}
		switch key.String() {
		case "kind":
			envelope.Sorted = !first
			err = readJSONValue(decoder, &envelope.Kind)
		case "metadata":
			err = readJSONValue(decoder, meta)
		case "items":
			err = readJSONItems(decoder, each)
		default:
			err = decoder.SkipValue()
		}
	}
	return envelope, err
}

func readJSONValue[T any](decoder *jsontext.Decoder, into *T) error {
	value, err := decoder.ReadValue()
	if err != nil {
		return err
	}
	return json.Unmarshal(value, into)
}

func readJSONItems(decoder *jsontext.Decoder, each func([]byte) error) error {
	if start, err := decoder.ReadToken(); err != nil || start.Kind() == 'n' {
		return err
	} else if start.Kind() != '[' {
		return fmt.Errorf("the list's items are %v", start.Kind())
	}
	for decoder.PeekKind() != ']' {
		item, err := decoder.ReadValue()
		if err == nil {
			err = each(bytes.Clone(item))
		}
		if err != nil {
			return err
		}
	}
	_, err := decoder.ReadToken()
	return err
}

// jsonEvents returns objects as a list would have them.
func (k *Kind) jsonEvents(decoder *json.Decoder) func() (watch.EventType, []byte, error) {
	opening := []byte(jsonOpening(k.APIVersion, k.Name))
	return func() (watch.EventType, []byte, error) {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		err := decoder.Decode(&event)
		if rest, builtIn := bytes.CutPrefix(event.Object, opening); builtIn {
			return event.Type, slices.Concat([]byte("{"), rest), err
		}
		return event.Type, event.Object, err
	}
}
