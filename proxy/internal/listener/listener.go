// Package listener admits client connections, and sends them away again.
//
// Nobody is known until the first request, so a full listener makes room by closing
// an unknown connection: one of the newcomer's own address if that has many, or else
// the oldest. Known callers never fill it: each level stops short of the limit,
// the lowest first.
package listener

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pires/go-proxyproto"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/rawio"
)

// Config sets up a Listener.
type Config struct {
	MaxConnections int
	// AwaitTurn returns once an address may have a handshake computed.
	AwaitTurn func(ctx context.Context, address string) (end func(), _ error)
	// MaxUnknownBytes bounds what all unknown connections have sent beyond a usual
	// request, since the server holds unfinished headers and unread bodies in memory. It bounds what
	// they Hold too, apart from that.
	MaxUnknownBytes int64
	// Balancers must begin each connection with a PROXY header. Nobody else may.
	Balancers []netip.Prefix
}

// A Listener accepts clients' connections, and knows whose each is.
type Listener struct {
	net.Listener
	config       Config
	unknownBytes atomic.Int64
	heldBytes    atomic.Int64
	closed       *prometheus.CounterVec

	mu     sync.Mutex
	open   map[*exchange.Connection]*conn
	places places
}

// New returns a listener on socket.
func New(socket net.Listener, config Config, registry prometheus.Registerer) *Listener {
	l := &Listener{Listener: socket, config: config, open: map[*exchange.Connection]*conn{}, places: newPlaces(config.MaxConnections)}
	metrics := promauto.With(registry)
	l.closed = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "seawall_connections_dropped_total", Help: "Client connections that seawall closed (limit, unknown-bytes, handshake-wait) or sent elsewhere (overload, shutdown).",
	}, []string{"reason"})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "seawall_connections_open", Help: "Client connections."},
		func() float64 { return float64(l.Open()) })
	metrics.NewGauge(prometheus.GaugeOpts{Name: "seawall_connections_limit", Help: "The most client connections."}).Set(float64(config.MaxConnections))
	return l
}

// Accept never blocks on a client: a PROXY header is read on first use.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := newConn(rawio.Wrap(raw), l)
		if slices.ContainsFunc(l.config.Balancers, func(cidr netip.Prefix) bool { return cidr.Contains(c.peer) }) {
			c.Conn = proxyproto.NewConn(raw, proxyproto.WithPolicy(proxyproto.REQUIRE))
		}
		dropped := l.enter(c)
		if dropped != nil {
			l.closed.WithLabelValues("limit").Inc()
			dropped.Close()
		}
		if dropped != c {
			return c, nil
		}
	}
}

// enter returns the connection that there is no longer room for, if any.
func (l *Listener) enter(c *conn) (dropped *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[&c.Connection] = c
	l.places.arrive(c)
	if len(l.open) > l.config.MaxConnections {
		dropped = l.places.victim(c)
		l.forget(dropped)
	}
	return dropped
}

func (l *Listener) forget(c *conn) {
	if l.open[&c.Connection] != nil {
		delete(l.open, &c.Connection)
		l.places.leave(c)
	}
}

// Open counts the connections.
func (l *Listener) Open() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.open)
}

// Limit returns the most connections.
func (l *Listener) Limit() int { return l.config.MaxConnections }

// NearlyFull reports whether workloads get no more connections.
func (l *Listener) NearlyFull() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.places.hasRoom(exchange.Workloads)
}

// ConnContext suits an http.Server that serves TLS on a Listener.
func ConnContext(ctx context.Context, secured net.Conn) context.Context {
	return exchange.WithConnection(ctx, &beneath(secured).Connection)
}

// Dismiss has the server send GOAWAY with this response. Open streams finish.
func Dismiss(w http.ResponseWriter) { w.Header().Set("Connection", "close") }

// Admit reports whether there is a place for the connection of an identified request.
func (l *Listener) Admit(req *exchange.Request) bool {
	if req.Connection.Admitted.Load() {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.open[req.Connection]
	if c == nil || c.Admitted.Load() {
		return true
	}
	anonymous := req.Caller.By == exchange.Anonymous
	if !anonymous {
		c.forgive()
	}
	admitted := anonymous || l.places.admit(c, req)
	// A stranger's HTTP/2 connection is sent away, and until then its other streams hold what they sent.
	if stranger := anonymous && !req.Unidentified; !stranger || req.ProtoMajor == 1 {
		c.settle()
	}
	return admitted
}

// Shed marks up to n connections as leaving, and returns how many are not.
func (l *Listener) Shed(n int, reason string) (staying int) {
	shed := l.closed.WithLabelValues(reason)
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.open { // in random order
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
