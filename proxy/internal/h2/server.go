package h2

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http2"
)

const (
	prefaceTimeout = 10 * time.Second
	// A client may have so many times its streams wait for handlers that it has abandoned, as in net/http.
	waitingPerStream = 4
	// headerSlack is what net/http allows HTTP/2 beyond MaxHeaderBytes, for the overhead of ten fields.
	headerSlack = 10 * fieldOverhead
)

// ServerConfig has what an http.Server does not say.
type ServerConfig struct {
	// MaxStreams bounds the open streams, and the running handlers, of one connection.
	MaxStreams int
	// WriteTimeout is how long a client may take to accept a batch of frames, and the end of a
	// response that has no deadline.
	WriteTimeout time.Duration
	// Hold, if set, is told what a request keeps in memory, which a few compressed bytes can make
	// large. Once the response is over it is told the negative. False refuses the stream.
	Hold func(socket net.Conn, bytes int) bool
}

type server struct {
	ServerConfig
	http    *http.Server
	log     *log.Logger
	workers workers

	mu       sync.Mutex
	conns    map[*serverConn]struct{}
	shutDown bool
}

// Configure has base leave its HTTP/2 connections to this package. Its Handler, ConnContext,
// IdleTimeout, MaxHeaderBytes, ErrorLog and Shutdown apply to them as to the others.
func Configure(base *http.Server, config ServerConfig) {
	s := newServer(base, config)
	base.RegisterOnShutdown(s.shutdown)
	base.TLSNextProto = map[string]func(*http.Server, *tls.Conn, http.Handler){
		http2.NextProtoTLS: func(_ *http.Server, socket *tls.Conn, handler http.Handler) {
			s.serve(socket, new(socket.ConnectionState()), handler)
		},
	}
}

func newServer(base *http.Server, config ServerConfig) *server {
	return &server{ServerConfig: config, http: base, log: cmp.Or(base.ErrorLog, log.Default()), conns: map[*serverConn]struct{}{}}
}

func (s *server) shutdown() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shutDown = true
	for c := range s.conns {
		c.dismiss()
	}
}

func (s *server) track(c *serverConn) (forget func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns[c] = struct{}{}
	if s.shutDown {
		c.dismiss()
	}
	s.workers.keep(true)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
		s.workers.keep(len(s.conns) > 0)
	}
}

func (s *server) serve(socket net.Conn, state *tls.ConnectionState, handler http.Handler) {
	_ = socket.SetReadDeadline(time.Now().Add(prefaceTimeout)) // if it is closed, the read fails too
	c := s.newConn(socket, state, handler)
	defer s.track(c)()
	err := c.run(c.readPreface)
	c.mu.Lock()
	c.idle.end()
	c.mu.Unlock()
	if _, violation := errors.AsType[http2.ConnectionError](err); violation {
		s.log.Printf("http2: %s: %v", c.remote, err)
	}
}

func (s *server) newConn(socket net.Conn, state *tls.ConnectionState, handler http.Handler) *serverConn {
	c := &serverConn{server: s, handler: handler, tls: state, remote: socket.RemoteAddr().String()}
	c.ctx = context.WithValue(context.Background(), http.ServerContextKey, s.http)
	if s.http.ConnContext != nil {
		c.ctx = s.http.ConnContext(c.ctx, socket)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.init(socket, c, limits{
		frameSize:   initialFrameSize, // each connection keeps a buffer of this size
		headerBytes: uint32(cmp.Or(s.http.MaxHeaderBytes, http.DefaultMaxHeaderBytes) + headerSlack),
		window:      s.window(), writeTimeout: s.WriteTimeout, linger: lingerTime,
	}, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: uint32(s.MaxStreams)})
	c.idle.init(&c.mu, cmp.Or(s.http.IdleTimeout, math.MaxInt64), c.goAway)
	c.idle.start()
	return c
}

// readPreface needs no mutex.
func (c *serverConn) readPreface() error {
	if !secure(c.tls) {
		return http2.ConnectionError(http2.ErrCodeInadequateSecurity)
	}
	var preface [len(http2.ClientPreface)]byte
	if _, err := io.ReadFull(c.socket, preface[:]); err != nil {
		return err
	}
	if string(preface[:]) != http2.ClientPreface {
		return errProtocol
	}
	return nil
}

// secure applies section 9.2 of RFC 9113.
func secure(state *tls.ConnectionState) bool {
	suite := tls.CipherSuiteName(state.CipherSuite)
	return state.Version > tls.VersionTLS12 || state.Version == tls.VersionTLS12 &&
		strings.HasPrefix(suite, "TLS_ECDHE_") && (strings.Contains(suite, "_GCM_") || strings.Contains(suite, "_POLY1305"))
}

// window has room for every stream's, as on the apiserver. Bodies that wait to be read would otherwise
// keep the others from arriving.
func (c ServerConfig) window() int {
	return min(c.MaxStreams, math.MaxInt32/streamWindow) * streamWindow
}
