package load

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/test/controlplane"
)

// guestWindow is small, so that what a guest leaves unread stays with the server.
const guestWindow = 16 << 10

// A Guest is a short-lived client with a new HTTP/2 connection, which it drops
// without a goodbye when its context ends.
type Guest struct {
	url, token string
	transport  *http.Transport
}

// NewGuest returns a guest that connects with its first request.
func NewGuest(stay context.Context, to controlplane.Endpoint, id controlplane.Identity) (*Guest, error) {
	config := to.Config(id)
	secure, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	return &Guest{url: to.URL, token: id.Token, transport: &http.Transport{
		TLSClientConfig:    secure,
		ForceAttemptHTTP2:  true,
		DisableCompression: true,
		HTTP2:              &http.HTTP2Config{MaxReceiveBufferPerStream: guestWindow},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := config.Dial(ctx, network, address)
			if err == nil {
				context.AfterFunc(stay, func() { conn.Close() })
			}
			return conn, err
		},
	}}, nil
}

// Open returns the body of a 200, unread. The answer must begin within Timeout.
func (g *Guest) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer time.AfterFunc(Timeout, func() { cancel(context.DeadlineExceeded) }).Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, g.url+path, nil)
	if err != nil {
		return nil, err
	}
	if g.token != "" {
		request.Header.Set("Authorization", "Bearer "+g.token)
	}
	response, err := g.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("GET %s: %w", path, cmp.Or(context.Cause(ctx), err))
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	message, _ := io.ReadAll(response.Body) // the code says enough if it fails
	refusal := &apierrors.StatusError{}
	refusal.ErrStatus.Code, refusal.ErrStatus.Message = int32(response.StatusCode), strings.TrimSpace(string(message))
	return nil, refusal
}

// Read discards the answer to a GET as it arrives.
func (g *Guest) Read(ctx context.Context, path string) error {
	body, err := g.Open(ctx, path)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(io.Discard, body)
	return err
}
