package load

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// send makes one request without client-go, and returns a refusal unless it succeeds.
func (c *Client) send(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = header
	resp, err := c.http.Do(req)
	if err != nil || resp.StatusCode < http.StatusMultipleChoices {
		return resp, err
	}
	defer resp.Body.Close()
	_, _ = io.Copy(io.Discard, resp.Body) // the status says enough
	return nil, newRefusal(resp)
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
