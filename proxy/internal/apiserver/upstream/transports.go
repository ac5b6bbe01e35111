package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"seawall.dev/seawall/proxy/internal/h2"
)

const handshakeTimeout = 10 * time.Second

// A ConnectionClass is a set of connections kept apart from the others.
type ConnectionClass uint8

// The classes. The first three speak HTTP/2, and the next three HTTP/1.1.
const (
	Short     ConnectionClass = iota
	Long                      // watches, which would use up Short's streams
	Streams                   // logs and proxied requests, whose answers may be anything
	Bulk                      // heavy LISTs, and large uploads
	Tunnel                    // upgrades, and bodies that could not be sent again after a GOAWAY
	Strangers                 // unverified callers, whom the apiserver sends GOAWAY

	forwarding = iota
	own        = ConnectionClass(iota)
	ownBulk
	probes
)

// A dialError proves that a request was not sent.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

var errNoHTTP2 = errors.New("the upstream does not speak HTTP/2")

// transports are the connections to one upstream that were made with one version
// of the credentials.
type transports struct {
	kubeconfig  *Kubeconfig
	certificate *tls.Certificate
	onlyHTTP1   atomic.Bool

	bare, frontProxy     [forwarding]transport
	own, ownBulk, probes http.RoundTripper
}

type transport interface {
	http.RoundTripper
	CloseIdleConnections()
}

// transportsOf returns those for today's credentials. The apiserver checks a
// connection's certificate on each request, so new ones need new connections.
func (s *Set) transportsOf(u *Upstream) *transports {
	for {
		old := u.transports.Load()
		kubeconfig, certificate := s.config.Kubeconfig(), s.config.FrontProxy()
		if old != nil && old.kubeconfig == kubeconfig && old.certificate == certificate {
			return old
		}
		t := &transports{kubeconfig: kubeconfig, certificate: certificate,
			own: u.ownTransport(kubeconfig, own), ownBulk: u.ownTransport(kubeconfig, ownBulk), probes: u.ownTransport(kubeconfig, probes),
		}
		for class := range ConnectionClass(forwarding) {
			t.bare[class] = u.newTransport(kubeconfig.tlsConfig(u.name, nil), class, s.config.Windows)
			t.frontProxy[class] = u.newTransport(kubeconfig.tlsConfig(u.name, certificate), class, s.config.Windows)
		}
		if u.transports.CompareAndSwap(old, t) && old != nil {
			old.closeIdle()
		}
	}
}

func (t *transports) roundTrip(r *http.Request, route *Route) (*http.Response, error) {
	classes, class := &t.bare, route.Class
	switch {
	case class == own:
		return t.own.RoundTrip(r)
	case route.FrontProxy:
		classes = &t.frontProxy
	}
	if class <= Streams && t.onlyHTTP1.Load() {
		class = [...]ConnectionClass{Short: Bulk, Long: Tunnel, Streams: Tunnel}[class]
	}
	response, err := classes[class].RoundTrip(r)
	if errors.Is(err, errNoHTTP2) {
		t.onlyHTTP1.Store(true)
	}
	return response, err
}

func (u *Upstream) newTransport(config *tls.Config, class ConnectionClass, windows *semaphore.Weighted) transport {
	if class <= Streams {
		config.NextProtos = []string{"h2", "http/1.1"}
	}
	if class <= Long {
		return &h2.Transport{Windows: windows, Dial: func() (*h2.ClientConn, error) { return u.dialHTTP2(config, class) }}
	}
	t := &http.Transport{
		DialTLSContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := u.dialTLS(ctx, config, class)
			if err != nil {
				return nil, dialError{err}
			}
			return conn, nil
		},
		DisableCompression:  true, // encodings pass through
		MaxIdleConnsPerHost: 64,
		// On a reused connection net/http repeats a GET by itself, and a GET can exec.
		DisableKeepAlives: class == Tunnel,
	}
	if class > Streams {
		// Before the apiserver's 90 s. HTTP/2 leaves it to that GOAWAY, since a timeout
		// here could lose the one place of MaxConnsPerHost.
		t.IdleConnTimeout = 80 * time.Second
		return t
	}
	t.ForceAttemptHTTP2 = true
	// Only a connection with free streams counts, so this makes all who wait share
	// one dial, and does not bound the streams.
	t.MaxConnsPerHost = 1
	t.HTTP2 = &http.HTTP2Config{
		SendPingTimeout: 10 * time.Second,
		PingTimeout:     15 * time.Second,
		// Bounds what a stalled reader leaves in memory. The connection's window stays
		// large, or a few of them would stall their neighbours.
		MaxReceiveBufferPerStream: 256 << 10,
		// No table. Each caller's headers would only push out the last one's, and
		// tokens would be kept in it.
		MaxEncoderHeaderTableSize: 1,
	}
	return t
}

func (u *Upstream) dialHTTP2(config *tls.Config, class ConnectionClass) (*h2.ClientConn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	socket, err := u.dialTLS(ctx, config, class)
	if err != nil {
		return nil, dialError{err}
	}
	conn, err := h2.NewClientConn(ctx, socket)
	if err != nil {
		return nil, dialError{err}
	}
	return conn, nil
}

func (u *Upstream) dialTLS(ctx context.Context, config *tls.Config, class ConnectionClass) (*tls.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	socket, err := u.sockets.dial(ctx, u.Host, class)
	if err != nil {
		return nil, err
	}
	conn := tls.Client(socket, config)
	if err = conn.HandshakeContext(ctx); err == nil && class <= Streams && conn.ConnectionState().NegotiatedProtocol != "h2" {
		err = errNoHTTP2
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return conn, nil
}

func (u *Upstream) ownTransport(kubeconfig *Kubeconfig, class ConnectionClass) http.RoundTripper {
	config := rest.CopyConfig(kubeconfig.own)
	config.ServerName = cmp.Or(config.ServerName, u.name)
	if class == ownBulk {
		config.NextProtos = []string{"http/1.1"}
	}
	config.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := u.sockets.dial(ctx, u.Host, class)
		if err != nil {
			return nil, dialError{err}
		}
		return conn, nil
	}
	transport, err := rest.TransportFor(config)
	if err != nil { // it worked when the kubeconfig was loaded, but may read files
		return roundTripper(func(*http.Request) (*http.Response, error) { return nil, err })
	}
	return transport
}

// closeIdle leaves busy connections to finish; they close once idle for long.
func (t *transports) closeIdle() {
	for class := range forwarding {
		t.bare[class].CloseIdleConnections()
		t.frontProxy[class].CloseIdleConnections()
	}
	utilnet.CloseIdleConnectionsFor(t.own)
	utilnet.CloseIdleConnectionsFor(t.ownBulk)
	utilnet.CloseIdleConnectionsFor(t.probes)
}
