// Package client connects to a running seawall's policy API, and reports
// failures in plain words.
package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	policyv1 "seawall.dev/seawall/proto/seawall/policy/v1"
)

const (
	socketScheme    = "unix://"
	maxResponseSize = 64 << 20
)

// A Config says where a seawall is, and how each side proves who it is.
type Config struct {
	// Server is unix://PATH or HOST:PORT.
	Server string
	// Timeout bounds each call, and the start of a stream.
	Timeout time.Duration
	// Credentials are for HOST:PORT only.
	Credentials
}

// IsSocket reports whether Server is a unix socket.
func (c Config) IsSocket() bool { return strings.HasPrefix(c.Server, socketScheme) }

// A Client calls one seawall. It connects on first use, and again after a loss.
type Client struct {
	policyv1.PolicyServiceClient
	config Config
	conn   *grpc.ClientConn
	// gRPC flattens a failure to connect into text, so its cause is kept here.
	connectErr atomic.Pointer[error]
}

// New checks config and reads the files that it names.
func New(config Config) (*Client, error) {
	if config.Timeout <= 0 {
		return nil, fmt.Errorf("--timeout is %v, but must be above zero", config.Timeout)
	}
	c := &Client{config: config}
	options, err := c.transport()
	if err != nil {
		return nil, err
	}
	c.conn, err = grpc.NewClient("passthrough:///seawall", append(options,
		grpc.WithUnaryInterceptor(c.call),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseSize)),
		// A live view should notice at once that seawall is back.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: time.Second / 4, Multiplier: 2, MaxDelay: time.Second},
			MinConnectTimeout: 2 * config.Timeout,
		}),
	)...)
	if err != nil {
		return nil, err
	}
	c.PolicyServiceClient = policyv1.NewPolicyServiceClient(c.conn)
	return c, nil
}

// Server returns the address that it calls.
func (c *Client) Server() string { return c.config.Server }

// Close ends the connection.
func (c *Client) Close() error { return c.conn.Close() }

func (c *Client) transport() ([]grpc.DialOption, error) {
	server := c.config.Server
	if path, ok := strings.CutPrefix(server, socketScheme); ok && path != "" {
		if c.config.Credentials != (Credentials{}) {
			return nil, fmt.Errorf("certificates and tokens are for --server HOST:PORT, but the server is %s", server)
		}
		// The socket's permissions do the work of TLS.
		return []grpc.DialOption{c.dialer("unix", path), grpc.WithTransportCredentials(insecure.NewCredentials())}, nil
	}
	if host, port, err := net.SplitHostPort(server); err != nil || host == "" || port == "" || strings.Contains(server, "/") {
		return nil, fmt.Errorf("the server is %q, but --server and SEAWALL_SERVER take unix://PATH or HOST:PORT", server)
	}
	options, err := c.secure()
	return append(options, c.dialer("tcp", server)), err
}

// dialer also keeps gRPC from taking an HTTP proxy from the environment.
func (c *Client) dialer(network, address string) grpc.DialOption {
	return grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		c.connectErr.Store(&err)
		return conn, err
	})
}

func (c *Client) call(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if _, err := proto.Marshal(request.(proto.Message)); err != nil {
		return errors.New("an argument is not valid UTF-8")
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	if err := invoke(ctx, method, request, reply, conn, options...); err != nil {
		return described{c.describe(err, isChange(request.(proto.Message))), kinds[status.Code(err)]}
	}
	return nil
}

// isChange reports whether a request changes state. Exactly those requests have a reason field.
func isChange(request proto.Message) bool {
	if trial, ok := request.(interface{ GetDryRun() bool }); ok && trial.GetDryRun() {
		return false
	}
	_, ok := request.(interface{ GetReason() string })
	return ok
}
