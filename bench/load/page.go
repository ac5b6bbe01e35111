package load

import (
	"encoding/json"
	"errors"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A page is one answer to a LIST.
type page struct {
	bytes    int64 // as they were sent
	mirrored bool
	next     string // the continue token
}

type countingReader struct {
	io.Reader
	count int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.count += int64(n)
	return n, err
}

func continueToken(list *json.Decoder) (string, error) {
	for {
		switch token, err := list.Token(); {
		case err != nil:
			return "", err
		case token == "items":
			return "", errors.New("the items come before the metadata")
		case token == "metadata":
			var meta metav1.ListMeta
			err := list.Decode(&meta)
			return meta.Continue, err
		}
	}
}
