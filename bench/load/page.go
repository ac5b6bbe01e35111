package load

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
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

// discardPage inflates and decodes a JSON list only as far as its metadata.
func discardPage(body io.Reader, gzipped bool) (got page, err error) {
	sent := &countingReader{Reader: body}
	var start io.Reader = sent
	if gzipped {
		start, err = gzip.NewReader(sent)
	}
	if err == nil {
		got.next, err = continueToken(json.NewDecoder(start))
	}
	if err != nil {
		return got, fmt.Errorf("read the start of a page: %w", err)
	}
	_, err = io.Copy(io.Discard, sent)
	got.bytes = sent.count
	return got, err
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
