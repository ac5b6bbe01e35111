// Package listener admits client connections, and sends them away again.
//
// Nobody is known until the first request, so a full door makes room by closing
// an unknown connection: one of the newcomer's own address if that has many, or else
// the oldest. Known callers never fill it: each level stops short of the limit,
// the lowest first.
package listener

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pires/go-proxyproto"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/exchange/status"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
)

// Config sets up a Door.
type Config struct {
	MaxConnections int
	MaxHandshakes  int
	// MaxUnknownBytes bounds what all unknown connections have sent beyond a usual
	// request, since net/http holds unfinished headers in memory.
	MaxUnknownBytes int64
	// Balancers must begin each connection with a PROXY header. Nobody else may.
	Balancers []netip.Prefix
}

// A Door is the clients' listener, and the stage that acts on their connections.
type Door struct {
	net.Listener
	config       Config
	handshakes   *fairqueue.Pool
	unknownBytes atomic.Int64
	closed       *prometheus.CounterVec

	mu     sync.Mutex
	open   map[*exchange.Connection]*conn
	places places
}

// New returns a door on listener.
func New(listener net.Listener, config Config, registry prometheus.Registerer) *Door {
	d := &Door{Listener: listener, config: config, open: map[*exchange.Connection]*conn{}, places: newPlaces(config.MaxConnections)}
	d.handshakes = fairqueue.New(fairqueue.Config{
		Shares: []int{1}, MaxQueued: config.MaxConnections, MaxWait: handshakeWait,
		Limits: fairqueue.Limits{Seats: config.MaxHandshakes, PerWorkload: config.MaxHandshakes},
	})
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
		c := newConn(raw, d)
		if slices.ContainsFunc(d.config.Balancers, func(cidr netip.Prefix) bool { return cidr.Contains(c.peer) }) {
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
	d.open[&c.Connection] = c
	if d.places.arrive(c); len(d.open) > d.config.MaxConnections {
		dropped = d.places.victim(c)
		d.forget(dropped)
	}
	return dropped
}

func (d *Door) forget(c *conn) {
	if d.open[&c.Connection] != nil {
		delete(d.open, &c.Connection)
		d.places.leave(c)
	}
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
	return !d.places.hasRoom(exchange.Workloads)
}

// ConnContext suits an http.Server that serves TLS on a Door.
func ConnContext(ctx context.Context, secured net.Conn) context.Context {
	return exchange.WithConnection(ctx, &secured.(*tls.Conn).NetConn().(*conn).Connection)
}

var moving = status.TooManyRequests("moving", "seawall is moving this connection to another replica. Watch again.")

// Wrap puts the stage before next.
func (d *Door) Wrap(next exchange.Handler) exchange.Handler {
	full := status.TooManyRequests("connection-limit", fmt.Sprintf(
		"seawall is near its limit of %d connections, and keeps the rest for higher levels and for clients with fewer. Share one connection among your requests.", d.config.MaxConnections))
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
	if req.Connection.Admitted.Load() {
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.open[req.Connection]
	if c == nil || c.Admitted.Load() {
		return true
	}
	admitted := req.Caller.By == exchange.Anonymous || d.places.admit(c, req)
	c.settle()
	return admitted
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
