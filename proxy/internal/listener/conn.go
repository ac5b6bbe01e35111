package listener

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// usualBytes has room for a handshake and a request.
const usualBytes = 16 << 10

var errUnknownBytes = errors.New("unidentified connections have sent too much")

type conn struct {
	net.Conn
	exchange.Connection
	raw      net.Conn
	listener *Listener
	peer     netip.Addr // a balancer's own, if it comes through one
	open     context.Context
	end      context.CancelFunc

	turn      atomic.Pointer[func()] // ends it
	unsettled atomic.Int64           // bytes read since its last request
	held      holding

	// Guarded by the listener's mutex.
	amongAll, amongPeers *list.Element
	client               exchange.Client
}

func newConn(raw net.Conn, listener *Listener) *conn {
	c := &conn{Conn: raw, raw: raw, listener: listener, peer: addressOf(raw)}
	c.open, c.end = context.WithCancel(context.Background())
	return c
}

func beneath(secured net.Conn) *conn { return secured.(*tls.Conn).NetConn().(*conn) }

func addressOf(c net.Conn) netip.Addr {
	from, _ := c.RemoteAddr().(*net.TCPAddr)
	return from.AddrPort().Addr().Unmap().WithZone("")
}

// PaceHandshakes has config's handshakes take turns, so that a mass reconnect
// leaves processors for the clients who are connected. A turn lasts from a hello
// until its answer is ready, so a slow client holds none.
func (l *Listener) PaceHandshakes(config *tls.Config) {
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) { return nil, l.awaitTurn(hello) }
	certificate := config.GetCertificate
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if err := l.awaitTurn(hello); err != nil { // a second hello has not had one
			return nil, err
		}
		return certificate(hello)
	}
}

func (l *Listener) awaitTurn(hello *tls.ClientHelloInfo) error {
	c := hello.Conn.(*conn)
	if c.turn.Load() != nil {
		return nil
	}
	end, err := l.config.AwaitTurn(c.open, addressOf(c).String())
	if err != nil {
		l.closed.WithLabelValues("handshake-wait").Inc()
		return fmt.Errorf("the handshake got no turn: %w", err)
	}
	c.turn.Store(&end)
	return nil
}

func (c *conn) endTurn() {
	if end := c.turn.Load(); end != nil && c.turn.CompareAndSwap(end, nil) {
		(*end)()
	}
}

func (c *conn) Read(p []byte) (int, error) {
	c.endTurn()
	n, err := c.Conn.Read(p)
	if c.Admitted.Load() {
		return n, err
	}
	total := c.unsettled.Add(int64(n))
	held := c.listener.unknownBytes.Add(min(max(total-usualBytes, 0), int64(n)))
	if c.Admitted.Load() || c.open.Err() != nil { // meanwhile
		c.settle()
	} else if total > usualBytes && held > c.listener.config.MaxUnknownBytes {
		c.listener.closed.WithLabelValues("unknown-bytes").Inc()
		return 0, errUnknownBytes
	}
	return n, err
}

// settle stops counting what it has sent so far.
func (c *conn) settle() { c.listener.unknownBytes.Add(-max(c.unsettled.Swap(0)-usualBytes, 0)) }

func (c *conn) Write(p []byte) (int, error) {
	c.endTurn()
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.end()
	c.endTurn()
	c.settle()
	c.listener.mu.Lock()
	c.listener.forget(c)
	c.listener.mu.Unlock()
	return c.raw.Close()
}
