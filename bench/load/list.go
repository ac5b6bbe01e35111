package load

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// maxRetries is client-go's default.
const maxRetries = 10

// StreamingQuery turns a LIST into the watch with which informers load.
const StreamingQuery = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true"

// A List is one way to ask for a collection.
type List struct {
	// Path includes the query.
	Path           string
	Protobuf, Gzip bool
	// Inflate has a gzipped answer decompressed, as a real client must.
	Inflate bool
	// Table asks for the rows that kubectl prints, in JSON.
	Table bool
	// Streaming says that Path is a watch, to be closed at its closing bookmark.
	Streaming bool
	// Paged says that Path has a limit, and that the answer is JSON.
	Paged bool
}

// A Download describes the requests behind one LIST.
type Download struct {
	Attempts int
	Bytes    int64 // of each page's last attempt, as they were sent
	// Mirrored says that seawall answered every page from memory.
	Mirrored bool
}

// List retries as client-go does: up to ten times, after a 429 or 5xx that
// carries Retry-After. It decodes and decompresses no objects, so that hundreds of
// clients cost the machine little.
func (c *Client) List(ctx context.Context, list List) (Download, error) {
	all, first := Download{Mirrored: true}, list.Path
	for {
		got, attempts, err := c.fetchWithRetries(ctx, list)
		all = Download{all.Attempts + attempts, all.Bytes + got.bytes, all.Mirrored && got.mirrored}
		if err != nil || got.next == "" {
			return all, err
		}
		list.Path = first + "&continue=" + url.QueryEscape(got.next)
	}
}

func (c *Client) fetchWithRetries(ctx context.Context, list List) (_ page, attempts int, _ error) {
	for attempt := 1; ; attempt++ {
		got, err := c.fetch(ctx, list)
		refused, ok := errors.AsType[*refusal](err)
		if !ok || !refused.retriable || attempt > maxRetries || !sleepUntil(ctx, time.Now().Add(refused.retryAfter)) {
			return got, attempt, err
		}
	}
}

// ListOnce does not retry, so that every refusal is seen. It returns the size of the answer.
func (c *Client) ListOnce(ctx context.Context, list List) (int64, error) {
	got, err := c.fetch(ctx, list)
	return got.bytes, err
}

func (c *Client) fetch(ctx context.Context, list List) (got page, _ error) {
	// With Accept-Encoding set, the transport leaves the body as it came.
	header := http.Header{"Accept": {runtime.ContentTypeJSON}, "Accept-Encoding": {"identity"}}
	if list.Protobuf {
		header.Set("Accept", runtime.ContentTypeProtobuf)
	}
	if list.Table {
		header.Set("Accept", runtime.ContentTypeJSON+";as=Table;v=v1;g=meta.k8s.io")
	}
	if list.Gzip {
		header.Set("Accept-Encoding", "gzip")
	}
	resp, err := c.send(ctx, http.MethodGet, list.Path, header, nil)
	if err != nil {
		return got, err
	}
	defer resp.Body.Close()
	sent := &countingReader{Reader: resp.Body}
	gzipped := resp.Header.Get("Content-Encoding") == "gzip"
	var body io.Reader = sent
	if gzipped && (list.Inflate || list.Streaming || list.Paged) {
		if body, err = gzip.NewReader(sent); err != nil {
			return got, err
		}
	}
	switch {
	case list.Streaming:
		err = discardUntilBookmark(body)
	case list.Paged: // only as far as its metadata
		if got.next, err = continueToken(json.NewDecoder(body)); err == nil {
			_, err = io.Copy(io.Discard, sent)
		}
	default:
		_, err = io.Copy(io.Discard, body)
	}
	got.bytes = sent.count
	got.mirrored = resp.Header.Get("Seawall-Mirror") == "served"
	return got, err
}

var scanBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func discardUntilBookmark(body io.Reader) error {
	buffer := scanBuffers.Get().(*[32 << 10]byte)
	defer scanBuffers.Put(buffer)
	marker := []byte(metav1.InitialEventsAnnotationKey)
	for kept := 0; ; {
		n, err := body.Read(buffer[kept:])
		seen := buffer[:kept+n]
		if bytes.Contains(seen, marker) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("the watch ended before its closing bookmark: %w", err)
		}
		// The marker may straddle two reads.
		kept = copy(buffer[:], seen[max(0, len(seen)-len(marker)):])
	}
}
