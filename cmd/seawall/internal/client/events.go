package client

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

// Follow passes each event to handle. It returns nil once ctx ends.
func (c *Client) Follow(ctx context.Context, request *policyv1.WatchEventsRequest, handle func(*policyv1.WatchEventsResponse) error) error {
	streaming, cancel := context.WithCancel(ctx)
	defer cancel()
	timeout := time.AfterFunc(c.config.Timeout, cancel)
	stream, err := c.WatchEvents(streaming, request)
	if err == nil {
		_, err = stream.Header() // arrives once subscribed
	}
	if !timeout.Stop() {
		err = status.Error(codes.DeadlineExceeded, "")
	}
	for err == nil {
		var event *policyv1.WatchEventsResponse
		if event, err = stream.Recv(); err == nil {
			if err := handle(event); err != nil {
				return err
			}
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("seawall ended the stream of events; it may be shutting down")
	default:
		return c.describe(err, false)
	}
}
