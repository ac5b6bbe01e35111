package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	// Streaming says that Path is a watch, to be closed at its closing bookmark.
	Streaming bool
}

// A Download describes the requests behind one LIST.
type Download struct {
	Attempts int
	Bytes    int64 // of the last attempt, as they were sent
}

// List retries as client-go does: up to ten times, after a 429 or 5xx that
// carries Retry-After. It neither decodes nor decompresses, so that hundreds of
// clients cost the machine little.
func (c *Client) List(ctx context.Context, list List) (Download, error) {
	for attempt := 1; ; attempt++ {
		size, err := c.ListOnce(ctx, list)
		refused, ok := errors.AsType[*refusal](err)
		if !ok || !refused.retriable || attempt > maxRetries || !sleepUntil(ctx, time.Now().Add(refused.retryAfter)) {
			return Download{Attempts: attempt, Bytes: size}, err
		}
	}
}

// A refusal is an answer that is no success.
type refusal struct {
	error
	retriable  bool
	retryAfter time.Duration
}

func (r *refusal) Unwrap() error { return r.error }

func newRefusal(resp *http.Response) *refusal {
	seconds, err := strconv.Atoi(resp.Header.Get("Retry-After"))
	status := metav1.Status{Code: int32(resp.StatusCode), Message: resp.Status}
	if err == nil {
		status.Message += fmt.Sprintf(", retry after %d s", seconds)
	}
	return &refusal{
		error:      &apierrors.StatusError{ErrStatus: status},
		retriable:  err == nil && (resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode >= http.StatusInternalServerError),
		retryAfter: time.Duration(seconds) * time.Second,
	}
}

// ListOnce does not retry, so that every refusal is seen. It returns the size of the answer.
func (c *Client) ListOnce(ctx context.Context, list List) (int64, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+list.Path, nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("Accept", runtime.ContentTypeJSON)
	if list.Protobuf {
		req.Header.Set("Accept", runtime.ContentTypeProtobuf)
	}
	// With this header set, the transport leaves the body as it came.
	req.Header.Set("Accept-Encoding", "identity")
	if list.Gzip {
		req.Header.Set("Accept-Encoding", "gzip")
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode != http.StatusOK:
		_, _ = io.Copy(io.Discard, resp.Body) // the status says enough
		return 0, newRefusal(resp)
	case list.Streaming:
		return discardUntilBookmark(resp.Body)
	default:
		return io.Copy(io.Discard, resp.Body)
	}
}

var scanBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func discardUntilBookmark(body io.Reader) (size int64, err error) {
	buffer := scanBuffers.Get().(*[32 << 10]byte)
	defer scanBuffers.Put(buffer)
	marker := []byte(metav1.InitialEventsAnnotationKey)
	for kept := 0; ; {
		n, err := body.Read(buffer[kept:])
		size += int64(n)
		seen := buffer[:kept+n]
		if bytes.Contains(seen, marker) {
			return size, nil
		}
		if err != nil {
			return size, fmt.Errorf("the watch ended before its closing bookmark: %w", err)
		}
		// The marker may straddle two reads.
		kept = copy(buffer[:], seen[max(0, len(seen)-len(marker)):])
	}
}
