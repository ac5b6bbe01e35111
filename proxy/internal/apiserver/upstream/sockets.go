package upstream

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/proxy/internal/rawio"
)

var (
	dialer = &net.Dialer{Timeout: 5 * time.Second, KeepAlive: 30 * time.Second}
	// epoch makes times monotonic numbers.
	epoch = time.Now()

	errSilent = errors.New("it has stopped answering")
)

// sockets are all the TCP connections to one upstream.
type sockets struct {
	lastHeard atomic.Int64
	// shunned fails dials at once, where they would hang in the handshake.
	shunned atomic.Bool

	mu   sync.Mutex
	open map[*socket]struct{}
}

type socket struct {
	net.Conn
	owner   *sockets
	class   ConnectionClass
	dialled time.Time
}

func (s *sockets) heard() { s.lastHeard.Store(int64(time.Since(epoch))) }
func (s *sockets) silence() time.Duration {
	return time.Since(epoch) - time.Duration(s.lastHeard.Load())
}

func (s *sockets) dial(ctx context.Context, host string, class ConnectionClass) (net.Conn, error) {
	if class != probes && s.shunned.Load() {
		return nil, errSilent
	}
	conn, err := dialer.DialContext(ctx, "tcp", host)
	if err != nil {
		return nil, err
	}
	tracked := &socket{rawio.Wrap(conn), s, class, time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.open = map[*socket]struct{}{}
	}
	s.open[tracked] = struct{}{}
	return tracked, nil
}

// sever closes connections, which fails whatever is in flight on them.
func (s *sockets) sever(chosen func(*socket) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for tracked := range s.open {
		if chosen(tracked) {
			tracked.Conn.Close()
			delete(s.open, tracked)
		}
	}
}

func (s *sockets) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.open)
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	if n > 0 {
		s.owner.heard()
	}
	return n, err
}

func (s *socket) Close() error {
	s.owner.mu.Lock()
	delete(s.owner.open, s)
	s.owner.mu.Unlock()
	return s.Conn.Close()
}
