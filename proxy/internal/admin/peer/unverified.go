package peer

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

const maxUnverified = 128

// unverifiedConns bounds the connections that have yet to show a replica's key. The oldest
// gives way, so that idle ones cannot keep a replica out.
type unverifiedConns struct {
	mu    sync.Mutex
	conns []net.Conn
}

func (s *unverifiedConns) track(conn net.Conn, state http.ConnState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state != http.StateNew {
		s.conns = slices.DeleteFunc(s.conns, func(other net.Conn) bool { return other == conn })
		return
	}
	if len(s.conns) == maxUnverified {
		if oldest, ok := s.conns[0].(*tls.Conn); ok {
			oldest.NetConn().Close() // a TLS close would block on a client that does not read
		}
		s.conns = slices.Delete(s.conns, 0, 1)
	}
	s.conns = append(s.conns, conn)
}
