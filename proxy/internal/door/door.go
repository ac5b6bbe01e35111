// Package door admits client connections, and sends them away again.
//
// Nobody is known until the first request, so a full door makes room by closing
// its oldest unknown connection. Known callers never fill it: each level stops
// short of the limit, the lowest first. An operator therefore always gets in.
package door

import (
	"container/list"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/status"
)

// percentFor is how full known callers may make the door, by the newcomer's level.
var percentFor = [exchange.Levels]int{
	exchange.BreakGlass: 100, exchange.Heartbeats: 97, exchange.ControlPlane: 97, exchange.People: 90, exchange.Workloads: 80, exchange.Lowest: 80,
}

// Config sets up a Door.
type Config struct {
	MaxConnections int
	MaxHandshakes  int
	// Balancers must begin each connection with a PROXY header. Nobody else may.
	Balancers []netip.Prefix
}

// A Door is the clients' listener, and the stage that acts on their connections.
type Door struct {
	net.Listener
	config     Config
	handshakes chan struct{}
	closed     *prometheus.CounterVec

	mu      sync.Mutex
	open    map[*exchange.Connection]*conn
	unknown list.List // of *conn, oldest first
}

// New returns a door on listener.
func New(listener net.Listener, config Config, registry prometheus.Registerer) *Door {
	d := &Door{Listener: listener, config: config, handshakes: make(chan struct{}, config.MaxHandshakes), open: map[*exchange.Connection]*conn{}}
	metrics := promauto.With(registry)
	d.closed = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "seawall_connections_dropped_total", Help: "Client connections that seawall closed or sent elsewhere.",
	}, []string{"reason"})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "seawall_connections_open", Help: "Client connections."},
		func() float64 { return float64(d.Open()) })
	metrics.NewGauge(prometheus.GaugeOpts{Name: "seawall_connections_limit", Help: "The most client connections."}).Set(float64(config.MaxConnections))
	return d
}

// Accept never blocks on a client: a PROXY header is read on first use.
func (d *Door) Accept() (net.Conn, error) {
	for {
		raw, err := d.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &conn{Conn: raw, raw: raw, door: d}
		if from, ok := raw.RemoteAddr().(*net.TCPAddr); ok && slices.ContainsFunc(d.config.Balancers, func(cidr netip.Prefix) bool {
			return cidr.Contains(from.AddrPort().Addr().Unmap().WithZone(""))
		}) {
			c.Conn = proxyproto.NewConn(raw, proxyproto.WithPolicy(proxyproto.REQUIRE))
		}
		dropped := d.enter(c)
		if dropped != nil {
			d.closed.WithLabelValues("limit").Inc()
			dropped.Close()
		}
		if dropped != c {
			return c, nil
		}
	}
}

// enter returns the connection that there is no longer room for, if any.
func (d *Door) enter(c *conn) (dropped *conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open[&c.Connection], c.place = c, d.unknown.PushBack(c)
	if len(d.open) > d.config.MaxConnections {
		dropped = d.unknown.Front().Value.(*conn)
		d.forget(dropped)
	}
	return dropped
}

func (d *Door) forget(c *conn) {
	delete(d.open, &c.Connection)
	d.unknown.Remove(c.place) // does nothing the second time
}

// Open counts the connections.
func (d *Door) Open() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.open)
}

// Crowded reports whether workloads get no more connections.
func (d *Door) Crowded() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !d.hasRoom(exchange.Workloads)
}

func (d *Door) hasRoom(level exchange.Level) bool {
	return 100*(len(d.open)-d.unknown.Len()) < percentFor[level]*d.config.MaxConnections
}

// ConnContext suits an http.Server that serves TLS on a Door.
func ConnContext(ctx context.Context, secured net.Conn) context.Context {
	return exchange.WithConnection(ctx, &secured.(*tls.Conn).NetConn().(*conn).Connection)
}

var moving = status.TooManyRequests("moving", "seawall is moving this connection to another replica. Watch again.")

// Wrap puts the stage before next.
func (d *Door) Wrap(next exchange.Handler) exchange.Handler {
	full := status.TooManyRequests("connection-limit", fmt.Sprintf(
		"seawall is near its limit of %d connections, and keeps the rest for higher levels. Share one connection among your requests.", d.config.MaxConnections))
	full.RetryAfter = 5 * time.Second
	return func(w http.ResponseWriter, req *exchange.Request) {
		switch leaving := req.Connection.Leaving.Load(); {
		case !d.admit(req) && req.Enforce(full.Reason):
			Dismiss(w)
			full.Write(w, req)
		case leaving && req.Kind == exchange.Watch: // it would hold the connection open
			Dismiss(w)
			moving.Write(w, req)
		case leaving && !req.Upgrades():
			Dismiss(w)
			fallthrough
		default:
			next(w, req)
		}
	}
}

// Dismiss has net/http send GOAWAY with this response. Open streams finish.
func Dismiss(w http.ResponseWriter) { w.Header().Set("Connection", "close") }

func (d *Door) admit(req *exchange.Request) bool {
	if req.Connection.Admitted.Load() || req.Caller.By == exchange.Anonymous {
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if c := d.open[req.Connection]; c != nil && !c.Admitted.Load() {
		if !d.hasRoom(req.CallerLevel) {
			return false
		}
		c.Admitted.Store(true)
		d.unknown.Remove(c.place)
	}
	return true
}

// Shed marks up to n connections as leaving, and returns how many are not.
func (d *Door) Shed(n int, reason string) (staying int) {
	shed := d.closed.WithLabelValues(reason)
	d.mu.Lock()
	defer d.mu.Unlock()
	for c := range d.open { // in random order
		switch {
		case c.Leaving.Load():
		case n > 0:
			n--
			c.Leaving.Store(true)
			shed.Inc()
		default:
			staying++
		}
	}
	return staying
}
