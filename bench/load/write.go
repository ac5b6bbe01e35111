package load

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
)

// A Write is a request whose body is already encoded, and so costs little to repeat.
type Write struct {
	Method, Path, ContentType string
	Body                      []byte
}

// Write sends w once, and discards the answer.
func (c *Client) Write(ctx context.Context, w Write) error {
	req, err := http.NewRequestWithContext(ctx, w.Method, c.url+w.Path, bytes.NewReader(w.Body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", w.ContentType)
	req.Header.Set("Accept", runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON)
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return newRefusal(resp)
	}
	return err
}
