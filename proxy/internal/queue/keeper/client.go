package keeper

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

type client struct {
	transport *http.Transport
	maxWait   time.Duration
}

func newClient(id identity, peers func() []Peer, maxWait time.Duration) *client {
	transport := &http.Transport{
		TLSClientConfig: id.tlsConfig(peers), DialContext: (&net.Dialer{Timeout: patience}).DialContext,
		TLSHandshakeTimeout: patience, IdleConnTimeout: 5 * time.Minute,
	}
	transport.Protocols, transport.HTTP2 = http2Only()
	return &client{transport, maxWait}
}

func (c *client) ask(ctx context.Context, keeper Peer, claim Claim) (Grant, error) {
	ctx, release := context.WithCancelCause(ctx)
	// The keeper may have been given a longer timeout than this replica.
	late := time.AfterFunc(c.maxWait+patience, func() { release(fairqueue.ErrTimeout) })
	defer late.Stop()
	response, err := c.post(ctx, keeper, claim)
	if err != nil {
		release(err)
		return Grant{}, context.Cause(ctx)
	}
	end := func() {
		release(nil)
		response.Body.Close()
	}
	switch err := verify(response.TLS, []Peer{keeper}); {
	case err != nil: // as when every replica gives a loopback address
		end()
		return Grant{}, err
	case response.StatusCode == http.StatusOK:
		return Grant{Waited: response.Header.Get(waitedHeader) != "", Release: end}, nil
	}
	end()
	switch response.StatusCode {
	case http.StatusTooManyRequests:
		return Grant{}, fairqueue.ErrFull
	case http.StatusRequestTimeout:
		return Grant{}, fairqueue.ErrTimeout
	default:
		return Grant{}, fmt.Errorf("it answered %d", response.StatusCode)
	}
}

func (c *client) post(ctx context.Context, keeper Peer, claim Claim) (*http.Response, error) {
	body, err := json.Marshal(toWire(claim))
	if err != nil {
		return nil, err
	}
	target := url.URL{Scheme: "https", Host: keeper.Address, Path: seatPath}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return c.transport.RoundTrip(request)
}
