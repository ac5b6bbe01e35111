package peer

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"testing"
	"time"

	"seawall.dev/seawall/proxy/internal/replica"
)

type running struct {
	*Peers
	endpoint replica.Endpoint
}

// start returns replicas that know each other, and whose history is their address.
func start(t *testing.T, n int) (all []running) {
	t.Helper()
	var endpoints []replica.Endpoint
	for range n {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		address := listener.Addr().String()
		p, err := New(func(context.Context, time.Time) ([]byte, error) { return []byte(address), nil }, slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		go p.Serve(t.Context(), listener)
		endpoints = append(endpoints, replica.Endpoint{Address: address, Key: p.Key()})
		all = append(all, running{p, endpoints[len(all)]})
	}
	for _, r := range all {
		r.Know(endpoints)
	}
	return all
}

func (r running) mustAsk(t *testing.T, other running) {
	t.Helper()
	if history, err := r.HistoryOf(t.Context(), other.endpoint, time.Now()); err != nil || string(history) != other.endpoint.Address {
		t.Fatalf("got %q, %v", history, err)
	}
}

func TestHistoryPassesOnlyBetweenReplicasThatKnowEachOther(t *testing.T) {
	for name, spoil := range map[string]func(asker, asked, third running) replica.Endpoint{
		"the asker is unknown": func(_, asked, third running) replica.Endpoint {
			asked.Know([]replica.Endpoint{third.endpoint})
			return asked.endpoint
		},
		"a stranger answers": func(asker, asked, third running) replica.Endpoint {
			asker.Know([]replica.Endpoint{third.endpoint})
			return asked.endpoint
		},
		"another replica answers": func(_, asked, third running) replica.Endpoint {
			return replica.Endpoint{Address: third.endpoint.Address, Key: asked.endpoint.Key}
		},
	} {
		t.Run(name, func(t *testing.T) {
			all := start(t, 3)
			all[0].mustAsk(t, all[1])
			if history, err := all[0].HistoryOf(t.Context(), spoil(all[0], all[1], all[2]), time.Now()); err == nil {
				t.Errorf("got %q", history)
			}
		})
	}
}

func TestIdleStrangersKeepNoReplicaOut(t *testing.T) {
	all := start(t, 2)
	for range 3 * maxUnverified {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", all[1].endpoint.Address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
	}
	all[0].mustAsk(t, all[1])
}

func TestHandshakesAreRationed(t *testing.T) {
	r, began := start(t, 1)[0], time.Now()
	config := r.identity.tlsConfig(r.known)
	config.NextProtos = []string{"h2"}
	for range 3 * handshakesPerSecond / 2 {
		conn, err := (&tls.Dialer{Config: config}).DialContext(t.Context(), "tcp", r.endpoint.Address)
		if err != nil {
			t.Fatal(err)
		}
		conn.Close()
	}
	if took := time.Since(began); took < time.Second/2 {
		t.Errorf("half as many again as a second allows took %v", took)
	}
}
