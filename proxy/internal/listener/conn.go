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
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/listener/packets"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

const (
	// handshakeWait is short of the 10 s after which client-go has given up.
	handshakeWait = 8 * time.Second
	// usualBytes has room for a handshake and a request.
	usualBytes = 16 << 10
)

var errUnknownBytes = errors.New("unidentified connections have sent too much")

type conn struct {
	net.Conn
	exchange.Connection
	raw  net.Conn
	door *Door
	peer netip.Addr // a balancer's own, if it comes through one
	open context.Context
	end  context.CancelFunc

	turn      atomic.Pointer[fairqueue.Seat]
	unsettled atomic.Int64 // bytes read since its last request

	// Guarded by the door's mutex.
	amongAll, amongPeers *list.Element
	client               exchange.Client
}

func newConn(raw net.Conn, door *Door) *conn {
	c := &conn{Conn: raw, raw: raw, door: door, peer: addressOf(raw)}
	c.open, c.end = context.WithCancel(context.Background())
	return c
}

func addressOf(c net.Conn) netip.Addr {
	from, _ := c.RemoteAddr().(*net.TCPAddr)
	return from.AddrPort().Addr().Unmap().WithZone("")
}

// PaceHandshakes has config's handshakes take turns, so that a mass reconnect
// leaves processors for the clients who are connected. A turn lasts from a hello
// until its answer is ready, so a slow client holds none. Turns are shared fairly
// between addresses.
func (d *Door) PaceHandshakes(config *tls.Config) {
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) { return nil, d.awaitTurn(hello) }
	certificate := config.GetCertificate
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if err := d.awaitTurn(hello); err != nil { // a second hello has not had one
			return nil, err
		}
		return certificate(hello)
	}
}

func (d *Door) awaitTurn(hello *tls.ClientHelloInfo) error {
	c := hello.Conn.(*conn)
	if c.turn.Load() != nil {
		return nil
	}
	turn, err := d.handshakes.Acquire(c.open, fairqueue.Claim{Workload: addressOf(c).String()})
	if err != nil {
		d.closed.WithLabelValues("handshake-wait").Inc()
		return fmt.Errorf("the handshake got no turn: %w", err)
	}
	c.turn.Store(turn)
	return nil
}

func (c *conn) endTurn() {
	if c.turn.Load() != nil {
		c.turn.Swap(nil).Release()
	}
}

func (c *conn) Read(p []byte) (int, error) {
	c.endTurn()
	n, err := c.Conn.Read(p)
	if c.Admitted.Load() {
		return n, err
	}
	total := c.unsettled.Add(int64(n))
	held := c.door.unknownBytes.Add(min(max(total-usualBytes, 0), int64(n)))
	if c.Admitted.Load() || c.open.Err() != nil { // meanwhile
		c.settle()
	} else if total > usualBytes && held > c.door.config.MaxUnknownBytes {
		c.door.closed.WithLabelValues("unknown-bytes").Inc()
		return 0, errUnknownBytes
	}
	return n, err
}

// settle stops counting what it has sent so far.
func (c *conn) settle() { c.door.unknownBytes.Add(-max(c.unsettled.Swap(0)-usualBytes, 0)) }

func (c *conn) Write(p []byte) (int, error) {
	if c.endTurn(); c.MoreFollows(len(p)) {
		return packets.WriteStart(c.raw, p)
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.end()
	c.endTurn()
	c.settle()
	c.door.mu.Lock()
	c.door.forget(c)
	c.door.mu.Unlock()
	return c.raw.Close()
}
