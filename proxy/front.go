package proxy

import (
	"context"
	"math/rand/v2"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"seawall.dev/seawall/proxy/internal/h2"
	"seawall.dev/seawall/proxy/internal/listener"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/stage/identity"
	"seawall.dev/seawall/proxy/internal/stage/parse"
)

// maxUnsent bounds what the kernel holds for a client that has stopped reading.
// It counts against a cgroup, and would otherwise grow to megabytes.
const maxUnsent = 128 << 10

// handshakeWait is short of the 10 s after which client-go has given up.
const handshakeWait = 8 * time.Second

func (s *Server) listen(ctx context.Context) (*listener.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) // a sandbox may lack it
		})
	}}
	config.SetMultipathTCP(false)
	var sockets []net.Listener
	for _, address := range s.config.listenAddresses() {
		socket, err := config.Listen(ctx, "tcp", address)
		if err != nil {
			for _, opened := range sockets {
				opened.Close()
			}
			return nil, blame("--listen", err)
		}
		sockets = append(sockets, socket)
	}
	return listener.New(listener.Join(sockets), listener.Config{
		MaxConnections: s.limits.connections, MaxUnknownBytes: s.limits.bodyBytes, Balancers: s.balancers,
		AwaitTurn: fairqueue.Turns(s.limits.handshakes, s.limits.connections, handshakeWait),
	}, s.registry), nil
}

// heldPerWatch is what a watch keeps while its client holds it up: the upstream's window,
// a buffer, and what the kernel has not sent.
const heldPerWatch = 256<<10 + 32<<10 + maxUnsent

// frontServer has the apiserver's own timeouts, so that clients behave the same.
func (s *Server) frontServer(handler http.Handler) *http.Server {
	secure := s.files.servingTLS()
	s.listener.PaceHandshakes(secure)
	front := &http.Server{
		Handler:   handler,
		TLSConfig: secure,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return identity.ConnContext(listener.ConnContext(ctx, conn), conn)
		},
		ReadHeaderTimeout: 32 * time.Second,
		IdleTimeout:       90 * time.Second,
		MaxHeaderBytes:    s.limits.headerBytes,
		ErrorLog:          s.serverLog(),
		// net/http would answer "OPTIONS *" past the chain, and wait for its body for ever.
		DisableGeneralOptionsHandler: true,
	}
	h2.Configure(front, h2.ServerConfig{MaxStreams: s.config.MaxStreamsPerConnection, WriteTimeout: time.Minute, Hold: listener.Hold})
	return front
}

// handler serves clients' requests.
func (s *Server) handler() http.Handler {
	serve := s.parts.chain.Handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ProtoMajor == 2 && rand.Float64() < s.config.GoawayChance {
			listener.Dismiss(w)
		}
		req := parse.Request(r)
		req.Gate = s.gate() // for all its life, so that no stage sees the mode change
		serve(w, req)
	})
}
