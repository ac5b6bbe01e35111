package load

import (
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
	header := http.Header{"Content-Type": {w.ContentType}, "Accept": {runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON}}
	resp, err := c.send(ctx, w.Method, w.Path, header, w.Body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
