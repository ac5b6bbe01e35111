package upstream

import (
	"crypto/tls"
	"net"
	"net/http"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

var dialer = &net.Dialer{Timeout: 5 * time.Second, KeepAlive: 30 * time.Second}

// A Route picks the connections that a forwarded request travels on.
type Route struct {
	// FrontProxy presents the front-proxy certificate. Only a request that
	// asserts a certificate user may set it.
	FrontProxy bool
	Lane       Lane
	// Group has the upstreams that it may go to.
	Group string
	// Upstream is the host to try first, if any.
	Upstream string
}

// A Lane is a set of connections kept apart from the others.
type Lane uint8

// The lanes.
const (
	Short Lane = iota // HTTP/2
	Long              // HTTP/2, for watches and streams, which would use up Short's streams
	Plain             // HTTP/1.1, for upgrades, heavy LISTs, and strangers, whom the apiserver sends GOAWAY

	lanes = iota
)

// transports are the connections made with one version of the credentials.
type transports struct {
	kubeconfig  *Kubeconfig
	certificate *tls.Certificate

	bare, frontProxy [lanes]*http.Transport
}

func newTransports(kubeconfig *Kubeconfig, certificate *tls.Certificate) *transports {
	t := &transports{kubeconfig: kubeconfig, certificate: certificate}
	for lane := range Lane(lanes) {
		t.bare[lane] = newTransport(kubeconfig.tlsConfig(nil), lane)
		t.frontProxy[lane] = newTransport(kubeconfig.tlsConfig(certificate), lane)
	}
	return t
}

func newTransport(config *tls.Config, lane Lane) *http.Transport {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(lane != Plain)
	return &http.Transport{
		DialContext:         dialer.DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: 10 * time.Second,
		Protocols:           protocols,
		DisableCompression:  true, // encodings pass through
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     80 * time.Second, // before the apiserver's 90
		HTTP2: &http.HTTP2Config{
			SendPingTimeout: 30 * time.Second,
			PingTimeout:     15 * time.Second,
			// Bounds what a stalled reader leaves in memory. The connection's
			// window stays large, or a few of them would stall their neighbours.
			MaxReceiveBufferPerStream: 1 << 20,
		},
	}
}

// closeIdle leaves busy connections to finish; they close once idle for long.
func (t *transports) closeIdle() {
	for lane := range lanes {
		t.bare[lane].CloseIdleConnections()
		t.frontProxy[lane].CloseIdleConnections()
	}
	utilnet.CloseIdleConnectionsFor(t.kubeconfig.own)
}

// current returns the transports for today's credentials. The apiserver checks
// a connection's certificate on each request, so new credentials need new
// connections.
func (s *Set) current() *transports {
	for {
		old := s.transports.Load()
		kubeconfig, certificate := s.kubeconfig(), s.certificate()
		if old != nil && old.kubeconfig == kubeconfig && old.certificate == certificate {
			return old
		}
		if s.transports.CompareAndSwap(old, newTransports(kubeconfig, certificate)) && old != nil {
			old.closeIdle()
		}
	}
}
