package listener

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
	"seawall.dev/seawall/proxy/internal/queue/fairqueue"
	"seawall.dev/seawall/proxy/internal/stagetest"
)

type arrivals struct {
	net.Listener
	next net.Conn
}

func (a *arrivals) Accept() (net.Conn, error) { return a.next, nil }

type pipeFrom struct {
	net.Conn
	source string
}

func (p pipeFrom) RemoteAddr() net.Addr {
	return net.TCPAddrFromAddrPort(netip.MustParseAddrPort(p.source))
}

func newListener(config Config) *Listener {
	return New(new(arrivals), config, prometheus.NewRegistry())
}

func (l *Listener) connect(source string) (accepted *conn, client net.Conn) {
	client, server := net.Pipe()
	l.Listener.(*arrivals).next = pipeFrom{server, source + ":1"}
	c, _ := l.Accept()
	return c.(*conn), client
}

func (l *Listener) ask(c *conn, level exchange.Level) (admitted bool) {
	req := stagetest.Request(stagetest.User(fmt.Sprintf("%p", c)), "GET /api")
	req.Connection, req.CallerLevel = &c.Connection, level
	return l.Admit(req)
}

func TestNoFloodKeepsAHigherLevelOut(t *testing.T) {
	l := newListener(Config{MaxConnections: 100})
	first, _ := l.connect("192.0.2.1")
	l.ask(first, exchange.Workloads)
	_, stranger := l.connect("192.0.2.1")
	for _, tt := range []struct {
		level exchange.Level
		want  int
	}{{exchange.Workloads, 79}, {exchange.People, 10}, {exchange.ControlPlane, 7}} {
		admitted := 0
		for range 200 {
			c, _ := l.connect("192.0.2.1")
			if l.ask(c, tt.level) {
				admitted++
			}
		}
		if admitted != tt.want {
			t.Errorf("%d of %s were admitted, want %d", admitted, tt.level, tt.want)
		}
	}
	operator, _ := l.connect("192.0.2.1")
	operatorIn, firstIn := l.ask(operator, exchange.BreakGlass), l.ask(first, exchange.Workloads)
	if _, err := stranger.Read(make([]byte, 1)); err == nil || !operatorIn || !firstIn || l.Open() != 100 {
		t.Errorf("the oldest stranger got %v, break-glass %v, the first workload %v; %d are open", err, operatorIn, firstIn, l.Open())
	}
}

func TestOnlyBalancersNameTheSourceAndTheyMust(t *testing.T) {
	const header = "PROXY TCP4 198.51.100.7 192.0.2.9 7 443\r\n"
	l := newListener(Config{MaxConnections: 10, Balancers: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}})
	for _, tt := range []struct{ from, sent, source, read string }{
		{"192.0.2.1", header + "hello", "198.51.100.7:7", "hello"},
		{"192.0.2.1", "a hello with no header", "192.0.2.1:1", ""},
		{"192.0.2.2", header, "192.0.2.2:1", header},
	} {
		c, client := l.connect(tt.from)
		go func() { _, _ = io.WriteString(client, tt.sent); client.Close() }()
		if read, _ := io.ReadAll(c); c.RemoteAddr().String() != tt.source || string(read) != tt.read {
			t.Errorf("%+v: from %s, read %q", tt, c.RemoteAddr(), read)
		}
	}
}

func TestHandshakesTakeTurnsThatNoClientCanHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := newListener(Config{MaxConnections: 10, AwaitTurn: fairqueue.Turns(1, 10, 8*time.Second)}), time.Now()
		a, _ := l.connect("192.0.2.1")
		b, _ := l.connect("192.0.2.1")
		defer a.Close()
		_ = l.awaitTurn(&tls.ClientHelloInfo{Conn: a})
		time.AfterFunc(time.Second, func() { _, _ = a.Write([]byte("never read")) })
		if err := l.awaitTurn(&tls.ClientHelloInfo{Conn: b}); err != nil || time.Since(start) != time.Second {
			t.Errorf("the second had its turn after %v, %v", time.Since(start), err)
		}
		if l.awaitTurn(&tls.ClientHelloInfo{Conn: a}) == nil {
			t.Error("two had a turn at once")
		}
		b.Close()
		if l.awaitTurn(&tls.ClientHelloInfo{Conn: a}) != nil {
			t.Error("a closed connection keeps its turn")
		}
	})
}

func TestOneClientCannotTakeItsLevelsConnections(t *testing.T) {
	l := newListener(Config{MaxConnections: 100})
	admitted := func(caller *exchange.Caller, tries int) (n int) {
		for range tries {
			c, _ := l.connect("192.0.2.1")
			req := stagetest.Request(caller, "GET /api")
			if req.Connection = &c.Connection; l.Admit(req) {
				n++
			}
		}
		return n
	}
	if greedy, other := admitted(stagetest.Node("a"), 200), admitted(stagetest.Pod("a", "b", "c"), 1); greedy != 50 || other != 1 {
		t.Errorf("one node got %d connections, and then a pod %d", greedy, other)
	}
}

func TestAFloodFromOneAddressEvictsItsOwn(t *testing.T) {
	l := newListener(Config{MaxConnections: 100})
	operator, _ := l.connect("192.0.2.2")
	for range 1000 {
		l.connect("192.0.2.1")
	}
	if operator.open.Err() != nil {
		t.Error("another address's connection was closed")
	}
}

func TestUnknownConnectionsShareABudgetOfBytes(t *testing.T) {
	l := newListener(Config{MaxConnections: 10, MaxUnknownBytes: 1000})
	send := func(size int) (*conn, error) {
		c, client := l.connect("192.0.2.1")
		go func() { _, _ = client.Write(make([]byte, size)); client.Close() }()
		_, err := io.ReadAll(c)
		return c, err
	}
	first, firstErr := send(usualBytes + 1000)
	second, secondErr := send(usualBytes + 1)
	if _, usualErr := send(usualBytes); firstErr != nil || secondErr == nil || usualErr != nil {
		t.Errorf("within the budget: %v, past it: %v, a usual request: %v", firstErr, secondErr, usualErr)
	}
	l.ask(first, exchange.People)
	if second.Close(); l.unknownBytes.Load() != 0 {
		t.Errorf("%d bytes are still counted", l.unknownBytes.Load())
	}
}

func TestWhatAStrangerHoldsCountsUntilItIsGivenBack(t *testing.T) {
	l := newListener(Config{MaxConnections: 10, MaxUnknownBytes: 1000})
	ask := func(caller *exchange.Caller, unidentified bool) func(*conn) {
		return func(c *conn) {
			req := stagetest.Request(caller, "GET /api")
			req.Connection, req.Unidentified = &c.Connection, unidentified
			l.Admit(req)
		}
	}
	for name, tt := range map[string]struct {
		then    func(*conn)
		counted int64
	}{
		"a user asks":           {ask(stagetest.User("u"), false), 0},
		"a stranger asks":       {ask(exchange.Nobody, false), 1000},
		"a token is let by":     {ask(exchange.Nobody, true), 1000},
		"the connection closes": {func(c *conn) { c.Close() }, 1000},
	} {
		c, _ := l.connect("192.0.2.1")
		newcomer, _ := l.connect("192.0.2.2")
		secured := tls.Server(c, nil)
		if !Hold(secured, usualHeld+1000) || Hold(secured, 1) || !Hold(tls.Server(newcomer, nil), usualHeld) {
			t.Errorf("%s: the budget is not of 1000 beyond the usual", name)
		}
		if tt.then(c); l.heldBytes.Load() != tt.counted {
			t.Errorf("%s: %d bytes are counted, want %d", name, l.heldBytes.Load(), tt.counted)
		}
		if Hold(secured, -usualHeld-1000); l.heldBytes.Load() != 0 {
			t.Errorf("%s: %d bytes are left", name, l.heldBytes.Load())
		}
	}
}

func TestOneAnonymousStreamDoesNotSettleForTheOthers(t *testing.T) {
	for protocol, counted := range map[int]int64{1: 0, 2: 1000} {
		l := newListener(Config{MaxConnections: 10, MaxUnknownBytes: 1000})
		c, client := l.connect("192.0.2.1")
		go func() { _, _ = client.Write(make([]byte, usualBytes+1000)); client.Close() }()
		_, err := io.ReadAll(c)
		req := stagetest.Request(exchange.Nobody, "GET /api")
		req.Connection, req.ProtoMajor = &c.Connection, protocol
		if l.Admit(req); err != nil || l.unknownBytes.Load() != counted {
			t.Errorf("HTTP/%d: %d bytes are counted, want %d (%v)", protocol, l.unknownBytes.Load(), counted, err)
		}
	}
}
