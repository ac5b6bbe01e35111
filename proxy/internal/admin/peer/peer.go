// Package peer lets replicas ask each other for their history, which is too large for etcd.
package peer

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"seawall.dev/seawall/proxy/internal/replica"
)

const (
	// A GET of historyPath, with since in RFC 3339, is answered with a History message.
	historyPath    = "/v1/history"
	maxHistorySize = 32 << 20
	// Anyone who reaches the port can ask for a handshake.
	handshakesPerSecond, handshakeTimeout = 100, 3 * time.Second
)

// Peers is both the client and the server for history.
type Peers struct {
	log       *slog.Logger
	identity  identity
	transport *http.Transport
	history   func(_ context.Context, since time.Time) ([]byte, error)
	others    atomic.Pointer[[]replica.Endpoint]
}

// New takes what returns this replica's history.
func New(history func(_ context.Context, since time.Time) ([]byte, error), log *slog.Logger) (*Peers, error) {
	identity, err := newIdentity()
	if err != nil {
		return nil, err
	}
	p := &Peers{log: log, identity: identity, history: history}
	p.Know(nil)
	p.transport = &http.Transport{
		TLSClientConfig: identity.tlsConfig(p.known), DialContext: (&net.Dialer{Timeout: handshakeTimeout}).DialContext,
		TLSHandshakeTimeout: handshakeTimeout, DisableKeepAlives: true, Protocols: http2Only(),
	}
	return p, nil
}

func http2Only() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	return &protocols
}

// Key returns what the other replicas must be told to know this one by.
func (p *Peers) Key() []byte { return p.identity.key }

// Know names every other replica that can be asked, and may ask.
func (p *Peers) Know(others []replica.Endpoint) { p.others.Store(&others) }

func (p *Peers) known() []replica.Endpoint { return *p.others.Load() }

// HistoryOf asks another replica for its own.
func (p *Peers) HistoryOf(ctx context.Context, other replica.Endpoint, since time.Time) ([]byte, error) {
	target := url.URL{Scheme: "https", Host: other.Address, Path: historyPath, RawQuery: url.Values{"since": {since.UTC().Format(time.RFC3339Nano)}}.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if err := verify(response.TLS, []replica.Endpoint{other}); err != nil { // as when every replica gives a loopback address
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d", response.StatusCode)
	}
	return io.ReadAll(http.MaxBytesReader(nil, response.Body, maxHistorySize))
}

// Serve answers the other replicas until ctx ends.
func (p *Peers) Serve(ctx context.Context, listener net.Listener) {
	routes := http.NewServeMux()
	routes.HandleFunc(http.MethodGet+" "+historyPath, p.serveHistory)
	server := &http.Server{
		Handler: routes, TLSConfig: p.identity.tlsConfig(p.known), Protocols: http2Only(), ReadHeaderTimeout: handshakeTimeout, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(p.log.Handler(), slog.LevelDebug), ConnState: new(unverifiedConns).track,
	}
	handshakes := rate.NewLimiter(handshakesPerSecond, handshakesPerSecond)
	server.TLSConfig.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		turn, cancel := context.WithTimeout(hello.Context(), handshakeTimeout)
		defer cancel()
		return nil, handshakes.Wait(turn)
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.ServeTLS(listener, "", ""); ctx.Err() == nil {
		p.log.Error("no longer telling the other replicas this one's history", "error", err)
	}
}

func (p *Peers) serveHistory(w http.ResponseWriter, r *http.Request) {
	since, err := time.Parse(time.RFC3339Nano, r.URL.Query().Get("since"))
	if err != nil {
		http.Error(w, "since cannot be read", http.StatusBadRequest)
		return
	}
	history, err := p.history(r.Context(), since)
	if err != nil {
		panic(http.ErrAbortHandler) // it has gone, or given up
	}
	_, _ = w.Write(history) // fails only if it has gone
}
