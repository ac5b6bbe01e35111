package listener

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"seawall.dev/seawall/proxy/internal/exchange"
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

func newDoor(config Config) *Door { return New(new(arrivals), config, prometheus.NewRegistry()) }

func (d *Door) connect(source string) (accepted *conn, client net.Conn) {
	client, server := net.Pipe()
	d.Listener.(*arrivals).next = pipeFrom{server, source + ":1"}
	c, _ := d.Accept()
	return c.(*conn), client
}

func (d *Door) ask(c *conn, level exchange.Level, line string) (code int, dismissed bool) {
	req := stagetest.Request(stagetest.User(fmt.Sprintf("%p", c)), line)
	req.Connection, req.CallerLevel = &c.Connection, level
	got := stagetest.Serve(d.Wrap(stagetest.Answer(http.StatusOK)), req)
	return got.Code, got.Header().Get("Connection") == "close"
}

func TestNoFloodKeepsAHigherLevelOut(t *testing.T) {
	d := newDoor(Config{MaxConnections: 100})
	first, _ := d.connect("192.0.2.1")
	d.ask(first, exchange.Workloads, "GET /api")
	_, stranger := d.connect("192.0.2.1")
	for _, tt := range []struct {
		level exchange.Level
		want  int
	}{{exchange.Workloads, 79}, {exchange.People, 10}, {exchange.ControlPlane, 7}} {
		admitted := 0
		for range 200 {
			c, _ := d.connect("192.0.2.1")
			if code, dismissed := d.ask(c, tt.level, "GET /api"); code == http.StatusOK && !dismissed {
				admitted++
			}
		}
		if admitted != tt.want {
			t.Errorf("%d of %s were admitted, want %d", admitted, tt.level, tt.want)
		}
	}
	operator, _ := d.connect("192.0.2.1")
	operatorCode, _ := d.ask(operator, exchange.BreakGlass, "GET /api")
	firstCode, _ := d.ask(first, exchange.Workloads, "GET /api")
	if _, err := stranger.Read(make([]byte, 1)); err == nil || operatorCode != http.StatusOK || firstCode != http.StatusOK || d.Open() != 100 {
		t.Errorf("the oldest stranger got %v, break-glass %d, the first workload %d; %d are open", err, operatorCode, firstCode, d.Open())
	}
}

func TestALeavingConnectionIsServedButStartsNoWatch(t *testing.T) {
	d := newDoor(Config{MaxConnections: 10})
	c, _ := d.connect("192.0.2.1")
	d.connect("192.0.2.1")
	if first, second := d.Shed(1, "test"), d.Shed(1, "test"); first != 1 || second != 0 {
		t.Errorf("%d and then %d were staying", first, second)
	}
	for line, want := range map[string]int{"GET /api": http.StatusOK, "GET /api/v1/pods?watch=1": http.StatusTooManyRequests} {
		if code, dismissed := d.ask(c, exchange.People, line); code != want || !dismissed {
			t.Errorf("%s: %d, dismissed %v", line, code, dismissed)
		}
	}
}

func TestOnlyBalancersNameTheSourceAndTheyMust(t *testing.T) {
	const header = "PROXY TCP4 198.51.100.7 192.0.2.9 7 443\r\n"
	d := newDoor(Config{MaxConnections: 10, Balancers: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}})
	for _, tt := range []struct{ from, sent, source, read string }{
		{"192.0.2.1", header + "hello", "198.51.100.7:7", "hello"},
		{"192.0.2.1", "a hello with no header", "192.0.2.1:1", ""},
		{"192.0.2.2", header, "192.0.2.2:1", header},
	} {
		c, client := d.connect(tt.from)
		go func() { _, _ = io.WriteString(client, tt.sent); client.Close() }()
		if read, _ := io.ReadAll(c); c.RemoteAddr().String() != tt.source || string(read) != tt.read {
			t.Errorf("%+v: from %s, read %q", tt, c.RemoteAddr(), read)
		}
	}
}

func TestHandshakesTakeTurnsThatNoClientCanHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, start := newDoor(Config{MaxConnections: 10, MaxHandshakes: 1}), time.Now()
		a, _ := d.connect("192.0.2.1")
		b, _ := d.connect("192.0.2.1")
		defer a.Close()
		_ = d.awaitTurn(&tls.ClientHelloInfo{Conn: a})
		time.AfterFunc(time.Second, func() { _, _ = a.Write([]byte("never read")) })
		if err := d.awaitTurn(&tls.ClientHelloInfo{Conn: b}); err != nil || time.Since(start) != time.Second {
			t.Errorf("the second had its turn after %v, %v", time.Since(start), err)
		}
		if d.awaitTurn(&tls.ClientHelloInfo{Conn: a}) == nil {
			t.Error("two had a turn at once")
		}
		if b.Close(); d.handshakes.Full() {
			t.Error("a closed connection keeps its turn")
		}
	})
}

func TestOneClientCannotTakeItsLevelsConnections(t *testing.T) {
	d := newDoor(Config{MaxConnections: 100})
	admitted := func(caller *exchange.Caller, tries int) (n int) {
		for range tries {
			c, _ := d.connect("192.0.2.1")
			req := stagetest.Request(caller, "GET /api")
			if req.Connection = &c.Connection; d.admit(req) {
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
	d := newDoor(Config{MaxConnections: 100})
	operator, _ := d.connect("192.0.2.2")
	for range 1000 {
		d.connect("192.0.2.1")
	}
	if operator.open.Err() != nil {
		t.Error("another address's connection was closed")
	}
}

func TestUnknownConnectionsShareABudgetOfBytes(t *testing.T) {
	d := newDoor(Config{MaxConnections: 10, MaxUnknownBytes: 1000})
	send := func(size int) (*conn, error) {
		c, client := d.connect("192.0.2.1")
		go func() { _, _ = client.Write(make([]byte, size)); client.Close() }()
		_, err := io.ReadAll(c)
		return c, err
	}
	first, firstErr := send(usualBytes + 1000)
	second, secondErr := send(usualBytes + 1)
	if _, usualErr := send(usualBytes); firstErr != nil || secondErr == nil || usualErr != nil {
		t.Errorf("within the budget: %v, past it: %v, a usual request: %v", firstErr, secondErr, usualErr)
	}
	d.ask(first, exchange.People, "GET /api")
	if second.Close(); d.unknownBytes.Load() != 0 {
		t.Errorf("%d bytes are still counted", d.unknownBytes.Load())
	}
}
