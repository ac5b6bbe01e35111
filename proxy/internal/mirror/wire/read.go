package wire

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// A List is what a LIST says besides its items.
type List struct {
	Envelope Envelope
	Revision int64
}

// ReadList hands on a LIST's items as they come, so that the whole never has to fit.
func (k *Kind) ReadList(body io.Reader, each func(*Object) error) (list List, err error) {
	read := readJSONList
	if k.Encoding == Protobuf {
		read = readProtobufList
	}
	var meta metav1.ListMeta
	list.Envelope, err = read(body, &meta, func(encoded []byte) error {
		o, err := k.decode(encoded)
		if err != nil {
			return err
		}
		if o.Name() == "" || (o.Namespace() != "") != k.Namespaced {
			return fmt.Errorf("an item is named %.100q", o.Key)
		}
		return each(o)
	})
	if err != nil {
		return list, err
	}
	if meta.Continue != "" {
		return list, errors.New("the list is only a page")
	}
	list.Revision, err = parseRevision(meta.ResourceVersion)
	return list, err
}

// ReadEvents yields a watch's events until it ends, or up to an error. An ERROR event
// is yielded as its StatusError.
func (k *Kind) ReadEvents(body io.Reader) iter.Seq2[Event, error] {
	next := k.jsonEvents(json.NewDecoder(body))
	if k.Encoding == Protobuf {
		next = protobufEvents(bufio.NewReader(body))
	}
	return func(yield func(Event, error) bool) {
		for {
			what, encoded, err := next()
			if err == io.EOF { //nolint:errorlint // readers return it bare
				return
			}
			event := Event{Type: what}
			switch {
			case err != nil:
			case what == watch.Error:
				err = k.decodeStatus(encoded)
			default:
				event.Object, err = k.decode(encoded)
			}
			if !yield(event, err) || err != nil {
				return
			}
		}
	}
}

func (k *Kind) decodeStatus(encoded []byte) (err error) {
	failure := new(apierrors.StatusError)
	if k.Encoding == Protobuf {
		err = failure.ErrStatus.Unmarshal(encoded)
	} else {
		err = json.Unmarshal(encoded, &failure.ErrStatus)
	}
	if err != nil {
		return err
	}
	return failure
}
