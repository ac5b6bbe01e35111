// Package peer is the port at which replicas ask each other for their history, which is too
// large for etcd. Replicas without etcd also exchange their reports there.
package peer

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/ed25519"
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
	historyPath = "/v1/history"
	// A POST to exchangePath has one replica's message, and is answered with the other's.
	exchangePath   = "/v1/exchange"
	maxMessageSize = 32 << 20
	// Anyone who reaches the port can ask for a handshake.
	handshakesPerSecond, handshakeTimeout = 100, 3 * time.Second
)

// A History returns this replica's own.
type History = func(_ context.Context, since time.Time) ([]byte, error)

// Peers is both the client and the server.
type Peers struct {
	log       *slog.Logger
	identity  identity
	key       []byte
	transport *http.Transport
	history   History
	answer    func(message []byte) ([]byte, error) // nil with etcd
	others    atomic.Pointer[[]replica.Endpoint]
}

// New is for replicas that learn each other's keys through etcd.
func New(history History, log *slog.Logger) (_ *Peers, err error) {
	p := &Peers{log: log, history: history}
	p.Know(nil)
	p.identity, p.key, err = newOwnKey(func() []replica.Endpoint { return *p.others.Load() })
	p.transport = newTransport(p.identity)
	p.transport.DisableKeepAlives = true
	return p, err
}

// NewSharingKey is for replicas that all hold one serving key. answer gets what they send with Exchange.
func NewSharingKey(serving func() *tls.Certificate, history History, answer func(message []byte) ([]byte, error), log *slog.Logger) *Peers {
	identity := &sharedKey{serving: serving}
	return &Peers{log: log, identity: identity, transport: newTransport(identity), history: history, answer: answer}
}

func newTransport(id identity) *http.Transport {
	return &http.Transport{
		TLSClientConfig: tlsConfig(id), DialContext: (&net.Dialer{Timeout: handshakeTimeout}).DialContext,
		TLSHandshakeTimeout: handshakeTimeout, Protocols: http2Only(),
		// A deleted pod's address may never answer again.
		HTTP2: &http.HTTP2Config{SendPingTimeout: handshakeTimeout, PingTimeout: handshakeTimeout},
	}
}

func http2Only() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	return &protocols
}

// Key returns what the other replicas must be told to know this one by.
func (p *Peers) Key() []byte { return p.key }

// Know names every other replica that can be asked, and may ask.
func (p *Peers) Know(others []replica.Endpoint) { p.others.Store(&others) }

// HistoryOf asks another replica for its own.
func (p *Peers) HistoryOf(ctx context.Context, other replica.Endpoint, since time.Time) ([]byte, error) {
	target := url.URL{Scheme: "https", Host: other.Address, Path: historyPath, RawQuery: url.Values{"since": {since.UTC().Format(time.RFC3339Nano)}}.Encode()}
	history, key, err := p.ask(ctx, http.MethodGet, target, nil)
	if err == nil && other.Key != nil && !ed25519.PublicKey(other.Key).Equal(key) { // as when every replica gives a loopback address
		return nil, errUnknownKey
	}
	return history, err
}

// Exchange sends a message to another replica, and returns its answer.
func (p *Peers) Exchange(ctx context.Context, address string, message []byte) ([]byte, error) {
	answer, _, err := p.ask(ctx, http.MethodPost, url.URL{Scheme: "https", Host: address, Path: exchangePath}, message)
	return answer, err
}

// ask returns the answer, and the key of who gave it.
func (p *Peers) ask(ctx context.Context, method string, target url.URL, body []byte) ([]byte, crypto.PublicKey, error) {
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return nil, nil, err
	}
	key := keyOf(response.TLS)
	answer, err := p.readFrom(key, response.Body)
	response.Body.Close()
	if err != nil {
		p.transport.CloseIdleConnections() // a new one shows the present key
		return nil, nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, nil, fmt.Errorf("it answered %d: %.300s", response.StatusCode, bytes.TrimSpace(answer))
	}
	return answer, key, nil
}

// readFrom checks the sender's key before and after its message, since a connection or a body can outlast a key.
func (p *Peers) readFrom(key crypto.PublicKey, body io.ReadCloser) ([]byte, error) {
	if err := p.identity.accept(key, true); err != nil {
		return nil, err
	}
	message, err := io.ReadAll(http.MaxBytesReader(nil, body, maxMessageSize))
	return message, cmp.Or(err, p.identity.accept(key, true))
}

// Serve answers the other replicas until ctx ends.
func (p *Peers) Serve(ctx context.Context, listener net.Listener) {
	routes := http.NewServeMux()
	routes.HandleFunc(http.MethodGet+" "+historyPath, p.onlyReplicas(p.serveHistory))
	if p.answer != nil {
		routes.HandleFunc(http.MethodPost+" "+exchangePath, p.onlyReplicas(p.serveExchange))
	}
	server := &http.Server{
		Handler: routes, TLSConfig: tlsConfig(p.identity), Protocols: http2Only(), ReadHeaderTimeout: handshakeTimeout, IdleTimeout: time.Minute,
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
		p.log.Error("no longer answering the other replicas", "error", err)
	}
}

func (p *Peers) onlyReplicas(serve func(_ http.ResponseWriter, _ *http.Request, body []byte)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := p.readFrom(keyOf(r.TLS), r.Body)
		if err != nil {
			w.Header().Set("Connection", "close")
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		serve(w, r, body)
	}
}

func (p *Peers) serveExchange(w http.ResponseWriter, _ *http.Request, message []byte) {
	message, err := p.answer(message)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = w.Write(message) // fails only if it has gone
}

func (p *Peers) serveHistory(w http.ResponseWriter, r *http.Request, _ []byte) {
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
