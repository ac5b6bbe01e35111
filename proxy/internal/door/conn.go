package door

import (
	"container/list"
	"crypto/tls"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"seawall.dev/seawall/proxy/internal/exchange"
)

// handshakeWait is as long as client-go gives a handshake.
const handshakeWait = 10 * time.Second

type conn struct {
	net.Conn
	exchange.Connection
	raw   net.Conn
	door  *Door
	place *list.Element // among the unknown
	// computing says that it holds a turn for its handshake.
	computing atomic.Bool
}

// PaceHandshakes has config's handshakes take turns, so that a mass reconnect
// leaves processors for the clients who are connected. A turn lasts from a hello
// until its answer is ready, so a slow client holds none.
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
	if c.computing.Load() {
		return nil
	}
	select {
	case d.handshakes <- struct{}{}:
		c.computing.Store(true)
		return nil
	case <-time.After(handshakeWait):
		d.closed.WithLabelValues("handshake-wait").Inc()
		return errors.New("too many handshakes are waiting")
	}
}

func (c *conn) endTurn() {
	if c.computing.Load() && c.computing.Swap(false) {
		<-c.door.handshakes
	}
}

func (c *conn) Read(p []byte) (int, error) {
	c.endTurn()
	return c.Conn.Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	c.endTurn()
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.endTurn()
	c.door.mu.Lock()
	c.door.forget(c)
	c.door.mu.Unlock()
	return c.raw.Close()
}
