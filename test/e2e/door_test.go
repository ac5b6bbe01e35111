package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"seawall.dev/seawall/test/controlplane"
)

// announce has each of c's connections begin with a PROXY header.
func (c *client) announce(source string) *client {
	dial := c.transport.DialContext
	c.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err == nil {
			_, err = fmt.Fprintf(conn, "PROXY TCP4 %s 127.0.0.1 40000 443\r\n", source)
		}
		return conn, err
	}
	return c
}

func TestProxyProtocolOnlyFromBalancers(t *testing.T) {
	t.Parallel()
	const behindBalancer = "127.2.0.7"
	balancer, other := controlplane.SourceAddress(1), controlplane.SourceAddress(2)
	s := startSeawall(t, shared, "--log-level=debug", "--proxy-protocol-from="+balancer.String()+"/32")
	from := func(source netip.Addr) *client { return connect(t, s.Endpoint, shared.Admin.From(source)) }

	for path, tt := range map[string]struct {
		*client
		source string
	}{
		"/api":  {from(balancer).announce(behindBalancer), behindBalancer},
		"/apis": {from(other), other.String()},
	} {
		tt.expect(t, http.StatusOK, get(path))
		if got := waitForLog(t, s, path, func(e logEntry) bool { return e.Path == path }).Source; got != tt.source {
			t.Errorf("GET %s came from %s, want %s", path, got, tt.source)
		}
	}
	for name, c := range map[string]*client{"a header from elsewhere": from(other).announce(behindBalancer), "a balancer without one": from(balancer)} {
		if got, err := c.try(t.Context(), discovery); err == nil {
			t.Errorf("%s got %s, want a failed connection", name, got)
		}
	}
}

func TestSIGTERMFailsReadinessBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared, "--shutdown-delay-duration=5s")
	namespace := newNamespace(t, shared)
	watch := connect(t, s.Endpoint, shared.Admin).watch(t, configMapsPath(namespace)+"?watch=true")

	stopped := make(chan error, 1)
	go func() { stopped <- s.Stop() }()
	eventually(t, func() error {
		if err := s.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "503") {
			return errors.Join(errors.New("/readyz does not answer 503"), err)
		}
		return nil
	})
	monitorPage(t, s, "/livez")
	for path, code := range map[string]int{"/readyz": http.StatusServiceUnavailable, "/healthz": http.StatusServiceUnavailable, "/livez": http.StatusOK} {
		connect(t, s.Endpoint, anonymous).expect(t, code, get(path))
	}
	// A balancer that has yet to notice still sends new connections.
	connect(t, s.Endpoint, shared.Admin).expect(t, http.StatusCreated, postConfigMap(namespace, "during-the-delay"))
	watch.expectAdded(t, "during-the-delay")

	if event, err := watch.next(); !errors.Is(err, io.EOF) {
		t.Errorf("the watch gave %+v, %v; want a clean end", event, err)
	}
	check(t, <-stopped)
}

func TestOptionsForTheWholeServerAwaitNoBody(t *testing.T) {
	t.Parallel()
	s := startSeawall(t, shared)
	for name, p := range protocols {
		endless, sender := io.Pipe()
		defer sender.Close()
		go func() { _, _ = io.WriteString(sender, "the start") }()
		for body, want := range map[io.Reader]int{http.NoBody: http.StatusOK, endless: http.StatusBadRequest} {
			ask, err := http.NewRequestWithContext(t.Context(), http.MethodOptions, s.URL, body)
			check(t, err)
			ask.URL.Path = "*"
			answer, err := connectOver(t, p, s.Endpoint, anonymous).transport.RoundTrip(ask)
			check(t, err)
			if answer.Body.Close(); answer.StatusCode != want {
				t.Errorf("over %s, got %s, want %d", name, answer.Status, want)
			}
		}
	}
}
